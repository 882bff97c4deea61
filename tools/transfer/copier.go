package transfer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/tree"
)

var (
	errIsDirectory    = errors.New("is a directory; -r copies it")
	errOntoDirectory  = errors.New("is a directory, which a file cannot replace")
	errOntoFile       = errors.New("is not a directory, so a directory cannot be copied onto it")
	errSameFile       = errors.New("is the same file as its source")
	errChangedInPlace = errors.New("was replaced while it was copied")
)

// copier is one run of a command.
type copier struct {
	Options
	ctx  context.Context
	from source
	to   target
	// clones says that both sides are the cluster.
	clones   bool
	walker   *tree.Walker
	large    chan struct{}
	receipts receipts

	mu    sync.Mutex
	links map[fileID]*linked
}

// job is one name to copy.
type job struct {
	tree.Pair
	// follow says that From may be a symbolic link to the file that is meant.
	follow bool
	// vacant says that To is in a directory that this run made.
	vacant bool
	// top is the outermost directory of this copy, and topIno its inode, below that directory.
	top    string
	topIno uint64
	// old is what To was, if it existed.
	source, old info
}

func (j *job) flag(flag int) int {
	if j.follow {
		return flag
	}
	return flag | unix.O_NOFOLLOW
}

// copy reports its own failure. Only if mayDescend can the job be a directory.
func (c *copier) copy(j *job, mayDescend bool) {
	err := c.look(j)
	switch {
	case err != nil:
	case j.source.IsDir() && !c.Recursive:
		err = ofSource(errIsDirectory)
	case j.source.IsDir() && !mayDescend:
		err = ofSource(errChangedInPlace)
	case j.source.IsDir():
		err = c.copyDirectory(j)
	case j.old.IsDir():
		err = errOntoDirectory
	case j.old.exists() && c.NoClobber:
		c.Bar.Add(int64(j.source.Size))
	case j.source.isSymlink() && j.old.exists() && !j.old.isSymlink() && c.leadsTo(j.From, j.To):
		err = errSameFile
	case c.Recursive && j.source.Nlink > 1:
		err = c.copyLinked(j)
	default:
		err = c.copyFile(j)
	}
	c.report(j.Pair, err)
}

func (c *copier) look(j *job) (err error) {
	if j.source, err = c.from.stat(j.From, j.follow); err != nil || j.vacant {
		return cmp.Or(c.ctx.Err(), ofSource(err))
	}
	switch j.old, err = c.to.stat(j.To, false); {
	case errors.Is(err, fs.ErrNotExist):
		return c.ctx.Err()
	case err == nil && c.clones && j.old.id() == j.source.id() && !c.NoClobber:
		return errSameFile
	}
	return cmp.Or(c.ctx.Err(), err)
}

// leadsTo reports whether a source is the file to, or a symbolic link to it. One side may be
// a mount of the other. But any two filesystems share inode numbers, so the change times
// must agree too, allowing for changes meanwhile.
func (c *copier) leadsTo(from, to string) bool {
	before, beforeErr := c.to.stat(to, false)
	source, sourceErr := c.from.stat(from, true)
	after, afterErr := c.to.stat(to, false)
	return cmp.Or(beforeErr, sourceErr, afterErr) == nil && source.Ino == after.Ino && before.Ctime <= source.Ctime && source.Ctime <= after.Ctime
}

func (c *copier) copyDirectory(j *job) error {
	if j.old.exists() && !j.old.IsDir() {
		return errOntoFile
	}
	if j.source.Ino == j.topIno && c.leadsTo(j.From, j.top) { // The walk would never end.
		return ofSource(errIntoItself)
	}
	dir, err := c.from.open(j.From, j.flag(unix.O_DIRECTORY))
	if err != nil {
		return ofSource(err)
	}
	defer dir.Close()
	made := !j.old.exists()
	if made {
		if err := c.makeDirectory(j); err != nil {
			return err
		}
	}
	if j.top == "" {
		top, _ := c.to.stat(j.To, false)
		j.top, j.topIno = j.To, top.Ino
	}
	err = c.walker.Each(c.ctx, dir, func(entry fs.DirEntry) {
		pair := tree.Pair{From: tree.Join(j.From, entry.Name()), To: tree.Join(j.To, entry.Name())}
		c.copy(&job{Pair: pair, vacant: made, top: j.top, topIno: j.topIno}, entry.IsDir())
	})
	switch lent := ownerAll &^ j.source.Mode; {
	case err != nil:
		return ofSource(err)
	case c.Preserve:
		return c.withTarget(j.To, func(to file) error { return preserve(to, dir, &j.source) })
	case made && lent != 0:
		return c.withTarget(j.To, func(to file) error { return takeAway(to, lent) })
	}
	return nil
}

// makeDirectory lends the owner all permissions, for the time of the copy.
func (c *copier) makeDirectory(j *job) error {
	like := info{Attr: client.Attr{Mode: j.source.Mode&^setID | ownerAll}}
	if c.Preserve { // Others stay out until it has its owner.
		like.Mode = syscall.S_IFDIR | ownerAll
	}
	err := c.to.make(j.To, &like)
	if err == nil {
		c.Copied(j.Pair)
	}
	return err
}

// linked is a source with several names.
type linked struct {
	mu sync.Mutex
	// first is the name of its copy, once there is one.
	first string
	// unseen is guarded by the copier's mutex.
	unseen uint32
}

func (c *copier) linkedWith(source *info) *linked {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.links[source.id()]
	if l == nil {
		l = &linked{unseen: source.Nlink}
		c.links[source.id()] = l
	}
	if l.unseen--; l.unseen == 0 {
		delete(c.links, source.id())
	}
	return l
}

func (c *copier) copyLinked(j *job) error {
	l := c.linkedWith(&j.source)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.first == "" {
		err := c.copyFile(j)
		if err == nil {
			l.first = j.To
		}
		return err
	}
	if j.source.isRegular() {
		c.Bar.Add(int64(j.source.Size))
	}
	if j.old.exists() {
		if first, err := c.to.stat(l.first, false); err != nil || first.id() == j.old.id() {
			return err
		}
	}
	return c.place(j, func(name string) error { return c.to.link(l.first, name) })
}

// copyFile copies anything but a directory. Without -r, pipes and devices are read, as cp does.
func (c *copier) copyFile(j *job) error {
	if j.source.isRegular() || !c.Recursive {
		return c.copyContents(j)
	}
	old, like := &j.old, j.source
	if old.Type() != like.Type() || old.Rdev != like.Rdev || !bytes.Equal(old.Target, like.Target) || old.Nlink > like.Nlink {
		like.Mode &^= setID
		if err := c.place(j, func(name string) error { return c.to.make(name, &like) }); err != nil {
			return err
		}
	}
	return c.preserveByName(j)
}

// place has create make j.To, without a moment in which an old file's name is missing.
func (c *copier) place(j *job, create func(name string) error) error {
	name := j.To
	if j.old.exists() {
		dir, _ := tree.Split(j.To)
		name = tree.Join(dir, interimName())
	}
	if err := create(name); err != nil {
		return err
	}
	if name != j.To {
		if err := c.to.rename(name, j.To); err != nil {
			_ = c.to.remove(name) // The first failure is the one to report.
			return err
		}
	}
	c.Copied(j.Pair)
	return nil
}

// total adds up the sizes of the regular files at and below name.
func total(ctx context.Context, from source, name string, recursive bool) (bytes int64) {
	found, err := from.stat(name, !recursive)
	if err == nil && found.isRegular() {
		return int64(found.Size)
	}
	if err != nil || !found.IsDir() || !recursive {
		return 0
	}
	dir, err := from.open(name, unix.O_DIRECTORY)
	if err != nil {
		return 0
	}
	defer dir.Close()
	// The copy itself reports what cannot be read.
	_ = tree.Entries(ctx, dir, func(entry fs.DirEntry) { bytes += total(ctx, from, tree.Join(name, entry.Name()), true) })
	return bytes
}
