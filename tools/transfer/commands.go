package transfer

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/progress"
	"github.com/dfs/dfs/tools/tree"
)

// Standard is the operand that stands for standard input or output.
const Standard = "-"

var (
	errDangling     = errors.New("is a symbolic link that leads nowhere")
	errIntoItself   = errors.New("lies inside the directory that is to be copied")
	errOnlyOneToOne = errors.New("-T takes one source")
)

// Options are the flags of cp, and more.
type Options struct {
	Recursive, Preserve, NoClobber, Force bool
	// NoTargetDirectory copies onto the destination even if it is a directory.
	NoTargetDirectory bool
	// Compare reads both files although a receipt says that they are the same.
	Compare bool
	// Append is for Put. Newline has Merge end each file with one.
	Append, Newline bool
	Layout          client.Layout
	Jobs            int

	In  io.Reader
	Out io.Writer
	Bar *progress.Bar
	// Copied and Failed hear of each file, on many goroutines. A failure does not end the run.
	Copied func(tree.Pair)
	Failed func(error)
}

func (o *Options) report(pair tree.Pair, err error) {
	if errors.As(err, new(sourceError)) {
		o.Failed(tree.Error(pair.From, err))
	} else if err != nil {
		o.Failed(tree.Error(pair.To, err))
	}
}

// Put copies local files into the cluster.
func Put(ctx context.Context, cl *client.Client, sources []string, dest string, o Options) error {
	cluster := remote{ctx, cl}
	if o.Append {
		return appendAll(cluster, sources, dest, o)
	}
	c := &copier{Options: o, ctx: ctx, from: local{}, to: cluster}
	if slices.Contains(sources, Standard) {
		if len(sources) > 1 {
			return errors.New("standard input must be the only source, except with --append")
		}
		return c.writeStream(cluster, &tree.Pair{From: Standard, To: dest}, func(to staged) error {
			_, err := Stream(to, reading{ctx, o.In, &meter{bar: o.Bar}})
			return err
		})
	}
	pairs, _, err := c.plan(cluster, sources, dest)
	if err == nil {
		c.run(pairs)
	}
	return err
}

// Get copies files out of the cluster, and writes nowhere but at and below dest.
func Get(ctx context.Context, cl *client.Client, sources []string, dest string, o Options) error {
	c := &copier{Options: o, ctx: ctx, from: remote{ctx, cl}}
	if isStream(dest, o.Out) {
		return c.concatenateTo(dest, sources)
	}
	pairs, top, err := c.plan(local{}, sources, dest)
	if err != nil {
		return err
	}
	to := &confined{top: top}
	defer to.close()
	c.to = to
	c.run(pairs)
	return nil
}

// Copy copies inside the cluster. The copies share their sources' blocks.
func Copy(ctx context.Context, cl *client.Client, sources []string, dest string, o Options) error {
	cluster := remote{ctx, cl}
	c := &copier{Options: o, ctx: ctx, from: cluster, to: cluster, clones: true}
	pairs, _, err := c.plan(cluster, sources, dest)
	c.run(slices.DeleteFunc(pairs, func(pair tree.Pair) bool {
		inside := o.Recursive && cluster.encloses(pair)
		if inside {
			c.report(pair, errIntoItself)
		}
		return inside
	}))
	return err
}

// encloses reports whether the pair's source is a directory above its destination.
func (r remote) encloses(pair tree.Pair) bool {
	source, err := r.stat(pair.From, false)
	if err != nil || !source.IsDir() {
		return false
	}
	dir, _ := tree.Split(pair.To)
	for _, above := range tree.Above(r.ctx, r.client, dir) {
		if above == source.Ino {
			return true
		}
	}
	return false
}

// plan names the copies. top is the directory that they go into, or else the one copy.
func (c *copier) plan(side source, sources []string, dest string) (pairs []tree.Pair, top string, err error) {
	if c.NoTargetDirectory && len(sources) > 1 {
		return nil, "", errOnlyOneToOne
	}
	found, err := side.stat(dest, true)
	notDir := tree.NotDir(found.IsDir(), err)
	if pairs, err = tree.Pairs(sources, dest, notDir); err != nil || notDir == nil && !c.NoTargetDirectory {
		return pairs, dest, err
	}
	source, err := c.from.stat(sources[0], !c.Recursive)
	switch {
	case err != nil:
		return nil, "", tree.Error(sources[0], err)
	case source.IsDir():
		top = cmp.Or(strings.TrimRight(dest, "/"), dest)
	case strings.HasSuffix(dest, "/"):
		err = cmp.Or(notDir, errOntoDirectory)
	case source.isSymlink():
		top = dest
	default:
		top, err = resolve(side, dest)
	}
	if err != nil {
		return nil, "", tree.Error(dest, err)
	}
	return []tree.Pair{{From: sources[0], To: top}}, top, nil
}

// resolve follows the symbolic links that an operand ends in, as cp writes through them.
func resolve(side source, name string) (string, error) {
	const maxLinks = 40
	for links := range maxLinks {
		found, err := side.stat(name, false)
		switch {
		case errors.Is(err, fs.ErrNotExist) && links > 0:
			return "", errDangling
		case errors.Is(err, fs.ErrNotExist) && name != "", err == nil && !found.isSymlink():
			return name, nil
		case err != nil:
			return "", err
		}
		dir, _ := tree.Split(name)
		if name = string(found.Target); !path.IsAbs(name) {
			name = tree.Join(dir, name)
		}
	}
	return "", syscall.ELOOP
}

func (c *copier) run(pairs []tree.Pair) {
	c.walker, c.large, c.links = tree.NewWalker(c.Jobs), make(chan struct{}, maxLargeFiles), map[fileID]*linked{}
	defer c.walker.Close()
	defer c.receipts.close()
	var running sync.WaitGroup
	defer running.Wait()
	measuring, stop := context.WithCancel(c.ctx)
	defer stop()
	if c.Bar != nil {
		running.Go(func() {
			var bytes int64
			for _, pair := range pairs {
				bytes += total(measuring, c.from, pair.From, c.Recursive)
			}
			c.Bar.SetTotal(bytes)
		})
	}
	// Directories may merge into one, as with `cp -r a/. b/. c`, so each has its turn.
	var files sync.WaitGroup
	defer files.Wait()
	for _, pair := range pairs {
		j := &job{Pair: pair, follow: !c.Recursive}
		if found, _ := c.from.stat(pair.From, j.follow); found.IsDir() {
			files.Wait()
			c.copy(j, true)
		} else {
			c.walker.Go(&files, false, func() { c.copy(j, false) })
		}
	}
}
