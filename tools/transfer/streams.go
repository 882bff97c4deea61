package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/tree"
)

var errNeedsName = errors.New("is a directory, and standard input has no name to take in it")

// Merge joins files into one local file. A directory stands for its files, in order of name.
func Merge(ctx context.Context, cl *client.Client, sources []string, dest string, o Options) error {
	var names []string
	var size int64
	for _, source := range sources {
		files, bytes, err := filesOf(ctx, cl, source)
		if err != nil {
			return err
		}
		names, size = append(names, files...), size+bytes
	}
	o.Bar.SetTotal(size)
	c := &copier{Options: o, ctx: ctx, from: remote{ctx, cl}}
	if isStream(dest, o.Out) {
		return c.concatenateTo(dest, names)
	}
	pair := tree.Pair{To: dest}
	return c.writeStream(local{}, &pair, func(to staged) error { return c.concatenate(to, names, &pair) })
}

func filesOf(ctx context.Context, cl *client.Client, source string) (names []string, size int64, err error) {
	found, err := cl.Stat(ctx, source)
	if err != nil {
		return nil, 0, tree.Error(source, err)
	} else if !found.IsDir() {
		return []string{source}, found.Size(), nil
	}
	entries, err := cl.ReadDir(ctx, source)
	for _, entry := range entries {
		name := tree.Join(source, entry.Name())
		found, err := cl.Stat(ctx, name)
		if err != nil {
			return nil, 0, tree.Error(name, err)
		} else if found.Mode().IsRegular() {
			names, size = append(names, name), size+found.Size()
		}
	}
	return names, size, tree.Error(source, err)
}

// isStream reports whether a local destination must be written to, and not replaced:
// standard output under any name, a pipe or a device.
func isStream(dest string, out io.Writer) bool {
	found, err := os.Stat(dest)
	if dest == Standard || err != nil {
		return dest == Standard
	}
	return found.Mode()&(fs.ModeNamedPipe|fs.ModeDevice) != 0 || isFile(out, found)
}

func isFile(out io.Writer, found fs.FileInfo) bool {
	f, ok := out.(*os.File)
	if !ok {
		return false
	}
	open, err := f.Stat()
	return err == nil && os.SameFile(open, found)
}

func (c *copier) concatenateTo(dest string, names []string) error {
	out := c.Out
	if found, err := os.Stat(dest); dest != Standard && (err != nil || !isFile(out, found)) {
		f, err := os.OpenFile(dest, os.O_WRONLY, 0)
		if err != nil {
			return tree.Error(dest, err)
		}
		defer f.Close()
		out = f
	}
	pair := tree.Pair{To: dest}
	err := c.concatenate(out, names, &pair)
	c.report(pair, err)
	return nil
}

// concatenate stops at the first failure, and leaves the name of that file in at.
func (c *copier) concatenate(to io.Writer, names []string, at *tree.Pair) error {
	separator := ""
	if c.Newline {
		separator = "\n"
	}
	for _, at.From = range names {
		from, err := c.from.open(at.From, os.O_RDONLY)
		if err != nil {
			return ofSource(err)
		}
		_, err = Stream(to, io.MultiReader(reading{c.ctx, from, &meter{bar: c.Bar}}, strings.NewReader(separator)))
		if from.Close(); err != nil {
			return err
		}
	}
	return nil
}

// writeStream makes one file from bytes that have no file's attributes.
func (c *copier) writeStream(side source, pair *tree.Pair, fill func(staged) error) (err error) {
	j := &job{Pair: *pair, source: info{Attr: client.Attr{Mode: syscall.S_IFREG | 0o666}}}
	if j.To, err = resolve(side, pair.To); err != nil {
		return tree.Error(pair.To, err)
	}
	if c.to == nil {
		c.to = &confined{top: j.To} // Nothing is below it, so it has no root to close.
	}
	switch j.old, err = side.stat(j.To, false); {
	case j.old.IsDir() && pair.From == Standard:
		err = errNeedsName
	case j.old.IsDir():
		err = errOntoDirectory
	case strings.HasSuffix(j.To, "/"), j.old.exists() && c.NoClobber:
	default:
		err = c.write(j, nil, false, fill)
	}
	c.report(*pair, err)
	return nil
}

// appendAll stops at the first failure, since later bytes would land in the wrong place.
func appendAll(cluster remote, sources []string, dest string, o Options) error {
	var readers []io.Reader
	var size int64
	for _, name := range sources {
		if name == Standard {
			readers = append(readers, o.In)
			continue
		}
		f, err := os.Open(name)
		if err != nil {
			return tree.Error(name, err)
		}
		defer f.Close()
		found, err := f.Stat()
		switch {
		case err != nil || found.IsDir():
			return tree.Error(name, cmp.Or[error](err, syscall.EISDIR))
		case found.Size() > 0: // It may be dest itself, on a mount.
			readers, size = append(readers, io.LimitReader(f, found.Size())), size+found.Size()
		default:
			readers = append(readers, f)
		}
	}
	o.Bar.SetTotal(size)
	to, err := cluster.client.OpenFile(cluster.ctx, dest, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666, client.WithLayout(o.Layout))
	if err != nil {
		return tree.Error(dest, err)
	}
	for i := 0; i < len(readers) && err == nil; i++ {
		pair := tree.Pair{From: sources[i], To: dest}
		if _, err = Stream(to, reading{cluster.ctx, readers[i], &meter{bar: o.Bar}}); err == nil {
			o.Copied(pair)
		}
		o.report(pair, err)
	}
	if closeErr := to.Close(); err == nil && closeErr != nil {
		return fmt.Errorf("%w; a part may have been appended", tree.Error(dest, closeErr))
	}
	return nil
}
