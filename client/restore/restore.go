// Package restore brings a path back to how a snapshot has it. Files are cloned, so
// no bytes are copied. Nothing is deleted: what is in the way is moved aside.
//
// Directories stay where they are, so quotas, credentials and mounts on them go on
// working. Whatever already matches is left alone, so a second run finishes what
// the first did not. It works by inode number, and follows no symbolic link.
package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"syscall"

	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/proto/pb"
)

// maxFailures are named; the rest are counted.
const maxFailures = 10

// Result says what a restore did, also if it failed in part.
type Result struct {
	// Restored counts the names that were made, and Kept those that were right.
	Restored, Kept int
	// Displaced counts the names that were moved to Aside, a directory with all in it as one.
	Displaced int
	Aside     string
}

type job struct {
	ctx    context.Context
	fs     *vfs.FS
	caller *pb.Caller
	Result
	// links has the live inode for each file of the snapshot with several names, and
	// taken the live inodes with several names that stand for one.
	links map[uint64]uint64
	taken map[uint64]bool
	// asideIno is the inode at Aside.
	asideIno uint64
	failures []error
	failed   int
}

// place is a name in the live tree.
type place struct {
	// parent is nil for the root.
	parent *place
	name   string
	// live is what has the name; its inode is zero if nothing does.
	live vfs.Attr
	// top marks the path that is being restored.
	top bool
	// aside is the directory that takes what is displaced from this one, once it is made.
	aside uint64
}

func (p *place) path() string {
	if p.parent == nil {
		return "/"
	}
	return path.Join(p.parent.path(), p.name)
}

// Run restores a path, and those of its parents that are missing. It goes on after
// a failure with the next name.
func Run(ctx context.Context, v *vfs.FS, caller *pb.Caller, snapshot, name string) (Result, error) {
	j := &job{ctx: ctx, fs: v, caller: caller, links: map[uint64]uint64{}, taken: map[uint64]bool{}}
	names := strings.FieldsFunc(path.Clean("/"+name), func(r rune) bool { return r == '/' })
	trail, err := j.findSource(snapshot, names)
	root := new(place)
	if err == nil {
		root.live, err = v.GetAttr(ctx, v.Root())
	}
	if err != nil {
		return j.Result, &fs.PathError{Op: "restore", Path: name, Err: err}
	}
	j.note(root, j.descend(root, trail, names))
	if more := j.failed - len(j.failures); more > 0 {
		j.failures = append(j.failures, fmt.Errorf("%d more failures", more))
	}
	return j.Result, errors.Join(append(j.failures, ctx.Err())...)
}

// findSource returns the inodes of the snapshot from its root to the path.
func (j *job) findSource(snapshot string, names []string) (trail []vfs.Attr, err error) {
	at, err := j.fs.Snapshots(j.ctx)
	for _, name := range append([]string{snapshot}, names...) {
		if err == nil {
			at, err = j.fs.Lookup(j.ctx, j.caller, at.Ino, name)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist) && trail == nil:
			return nil, fmt.Errorf("there is no snapshot %q: %w", snapshot, err)
		case err != nil:
			return nil, fmt.Errorf("in snapshot %q: %w", snapshot, err)
		}
		trail = append(trail, at)
	}
	return trail, nil
}

func (j *job) note(p *place, err error) {
	if err == nil || j.ctx.Err() != nil {
		return
	}
	if j.failed++; j.failed <= maxFailures {
		j.failures = append(j.failures, &fs.PathError{Op: "restore", Path: p.path(), Err: err})
	}
}

// descend goes on from p, which is trail[0] in the snapshot, along the names.
func (j *job) descend(p *place, trail []vfs.Attr, names []string) (err error) {
	if len(names) == 0 {
		p.top = true
		return j.restore(p, trail[0])
	}
	missing := p.live.Ino == 0
	if missing {
		err = j.make(p, trail[0])
	} else if !p.live.IsDir() {
		err = syscall.ENOTDIR
	}
	if err != nil {
		return err
	}
	j.within(p, names[0], func(next *place) error { return j.descend(next, trail[1:], names[1:]) })
	if missing {
		return j.copyAttributes(trail[0], p.live.Ino)
	}
	return nil
}

// within works on a name in a live directory, and notes a failure.
func (j *job) within(dir *place, name string, work func(*place) error) {
	p := &place{parent: dir, name: name}
	found, err := j.fs.Lookup(j.ctx, j.caller, dir.live.Ino, name)
	if err == nil {
		p.live, err = j.fs.GetAttr(j.ctx, found.Ino) // with what other clients have buffered
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = work(p)
	}
	j.note(p, err)
}

func (j *job) restore(p *place, from vfs.Attr) error {
	switch {
	case !from.IsDir():
		return j.restoreFile(p, from)
	case p.live.IsDir():
		j.Kept++
		j.unlock(p.live, from)
	default:
		if err := j.make(p, from); err != nil {
			return err
		}
	}
	err := j.restoreEntries(p, from)
	return cmp.Or(err, j.copyAttributes(from, p.live.Ino))
}

// unlock lets its owner work in a directory, until that gets its old mode back. If it
// fails, so does the work, which is reported.
func (j *job) unlock(live, from vfs.Attr) {
	// A chmod can cost a set-gid bit, which a directory that is right must not risk.
	risky := live.Mode&syscall.S_ISGID != 0 && live.Mode == from.Mode
	if uid := j.caller.GetUid(); uid != 0 && uid == live.UID && live.Mode&0o700 != 0o700 && !risky {
		_, _ = j.fs.SetAttr(j.ctx, j.caller, &pb.SetAttr{Ino: live.Ino, Change: &pb.AttrChange{Mode: new(live.Mode&0o7777 | 0o700)}})
	}
}

func (j *job) restoreEntries(p *place, from vfs.Attr) error {
	// What is too much goes first, which may make room under a quota.
	err := j.each(p.live.Ino, func(e vfs.Entry) {
		if _, err := j.fs.Lookup(j.ctx, j.caller, from.Ino, e.Name); errors.Is(err, fs.ErrNotExist) && e.Ino != j.asideIno {
			j.within(p, e.Name, j.displace)
		}
	})
	if err != nil {
		return err
	}
	return j.each(from.Ino, func(e vfs.Entry) {
		j.within(p, e.Name, func(child *place) error {
			source, err := j.fs.Lookup(j.ctx, j.caller, from.Ino, e.Name)
			if err != nil {
				return err
			}
			return j.restore(child, source)
		})
	})
}

func (j *job) each(dir uint64, visit func(vfs.Entry)) error {
	for after, end := uint64(0), false; !end; {
		var page []vfs.Entry
		var err error
		if page, end, err = j.fs.ReadDir(j.ctx, j.caller, dir, after); err != nil {
			return err
		}
		for _, e := range page {
			if visit(e); j.ctx.Err() != nil {
				return j.ctx.Err()
			}
			after = e.Cookie
		}
	}
	return nil
}

// make puts anything but a regular file at p. It is private until it gets its attributes.
func (j *job) make(p *place, from vfs.Attr) (err error) {
	if err := j.displace(p); err != nil {
		return err
	}
	req := creation(p, from)
	req.Name, req.Mode, req.Rdev, req.Target = []byte(p.name), from.Type()|0o700, from.Rdev, from.Target
	if p.live, err = j.fs.Make(j.ctx, j.caller, req); err == nil {
		j.Restored++
	}
	return err
}

func creation(p *place, from vfs.Attr) *pb.Create {
	return &pb.Create{Dir: p.parent.live.Ino, Mode: 0o600, Replication: from.Replication, BlockSize: from.BlockSize}
}
