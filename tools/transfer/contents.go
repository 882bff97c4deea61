package transfer

import (
	"cmp"
	"errors"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/client"
)

var errProtected = errors.New("is write-protected; -f replaces it")

func readFlag(i *info) int {
	switch {
	case !i.isRegular():
		return unix.O_RDONLY
	case i.Size >= largeFile:
		return unix.O_NONBLOCK | unix.O_DIRECT
	}
	return unix.O_NONBLOCK // in case it has become a pipe since
}

// copyContents makes j.To a regular file with the bytes of the source, unless it is one.
func (c *copier) copyContents(j *job) error {
	m := &meter{bar: c.Bar}
	if j.source.isRegular() {
		defer m.set(int64(j.source.Size))
	}
	if j.source.Size >= largeFile && !c.clones {
		c.large <- struct{}{}
		defer func() { <-c.large }()
	}
	from, err := c.from.open(j.From, j.flag(readFlag(&j.source)))
	if err != nil {
		return ofSource(err)
	}
	defer from.Close()
	listed := j.source.Type()
	if j.source, err = from.info(); err != nil {
		return ofSource(err)
	} else if j.source.Type() != listed {
		return ofSource(errChangedInPlace)
	}
	receipted := !c.clones && j.source.Size >= largeFile && from.steady(&j.source)
	if done, err := c.keepIfSame(j, from, receipted, m); done {
		return err
	}
	m.set(0)
	return c.write(j, from, receipted, func(to staged) error { return copyBytes(c.ctx, to, from, &j.source, m) })
}

// mayKeep reports whether only their bytes could set the old file apart from a new copy.
func (c *copier) mayKeep(j *job) bool {
	old, source := &j.old, &j.source
	switch {
	case c.clones || !old.isRegular() || old.Size != source.Size:
		return false
	case c.layout(j) != old.layout():
		return false
	case old.Nlink > 1 && c.Preserve: // New attributes would reach its other names, which may be anywhere.
		return old.Nlink <= source.Nlink && old.Mode == source.Mode && old.Mtime == source.Mtime
	}
	return old.Nlink <= source.Nlink
}

// keepIfSame reports whether the old file has the source's bytes, and so stays.
func (c *copier) keepIfSame(j *job, from file, receipted bool, m *meter) (kept bool, err error) {
	if !c.mayKeep(j) || generated(from, &j.source) {
		return false, nil
	}
	old, err := c.to.open(j.To, readFlag(&j.old)|unix.O_NOFOLLOW)
	if err != nil {
		return false, nil // A file that cannot be read may yet be replaced.
	}
	defer old.Close()
	if j.old, err = old.info(); err != nil || !c.mayKeep(j) {
		return err != nil, err
	}
	if !receipted || c.Compare || !c.receipts.has(&j.source, &j.old) {
		receipted = receipted && old.steady(&j.old)
		if !sameBytes(c.ctx, from, old, &j.source, &j.old, m) {
			return false, nil
		}
		if receipted {
			c.receipts.add(&j.source, &j.old)
		}
	}
	if c.Preserve {
		return true, preserve(old, from, &j.source)
	}
	return true, nil
}

// layout is as asked for, or else that of the source with -p, or else that of the old file.
func (c *copier) layout(j *job) client.Layout {
	var source, old client.Layout
	if c.Preserve && c.clones {
		source = j.source.layout()
	}
	if j.old.isRegular() {
		old = j.old.layout()
	}
	return client.Layout{
		Replication: cmp.Or(c.Layout.Replication, source.Replication, old.Replication),
		BlockSize:   cmp.Or(c.Layout.BlockSize, source.BlockSize, old.BlockSize),
	}
}

// write has fill make the new contents of j.To. from is nil if no file gives the attributes.
func (c *copier) write(j *job, from attributes, receipted bool, fill func(staged) error) (err error) {
	const ownerReadWrite = 0o600
	preserving, inheriting := c.Preserve && from != nil, j.old.isRegular()
	if inheriting {
		if err := c.to.mayWrite(j.To); errors.Is(err, fs.ErrPermission) && !c.Force {
			return errProtected
		} else if err != nil {
			inheriting = false
		}
	}
	perm := fs.FileMode(j.source.Mode).Perm()
	if preserving || inheriting {
		perm = ownerReadWrite
	}
	to, err := c.to.stage(j.To, perm, c.layout(j))
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, to.Close()) }()
	if err := fill(to); err != nil {
		return err
	}
	// As with cp, a copy that lacks some attribute is kept, and reported.
	var attrErr error
	if preserving {
		attrErr = preserve(to, from, &j.source)
	} else if inheriting {
		attrErr = c.withTarget(j.To, func(old file) error { return inherit(to, old, &j.old) })
	}
	if err := c.publish(j, to, receipted); err != nil {
		return err
	}
	c.Copied(j.Pair)
	return attrErr
}

func (c *copier) publish(j *job, to staged, receipted bool) error {
	var before info
	if receipted {
		if now := time.Now(); !c.Preserve {
			// Finer than the kernel's stamp, which a write within the same tick would repeat.
			receipted = to.Chtimes(now, now) == nil
		}
		before, _ = to.info()
	}
	if err := c.ctx.Err(); err != nil {
		return err
	}
	publish := to.Publish
	if c.NoClobber { // The name may have been taken since.
		publish = to.PublishNoReplace
	}
	if err := publish(j.To); err != nil || !receipted {
		return err
	}
	if after, err := to.info(); err == nil && after.Mtime == before.Mtime && after.Size == before.Size {
		c.receipts.add(&j.source, &after)
	}
	return nil
}
