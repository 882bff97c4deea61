package restore

import (
	"bytes"
	"slices"
	"syscall"

	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/internal/extent"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

// restoreFile restores anything but a directory.
func (j *job) restoreFile(p *place, from vfs.Attr) (err error) {
	switch twin := j.links[from.Ino]; {
	case twin != 0 && twin == p.live.Ino:
		j.Kept++
		return nil
	case twin != 0:
		return j.link(p, twin)
	case j.matches(p.live, from):
		j.Kept++
		err = j.copyAttributes(from, p.live.Ino)
	case from.Type() == syscall.S_IFREG:
		err = j.clone(p, from)
	default:
		if err = j.make(p, from); err == nil {
			err = j.copyAttributes(from, p.live.Ino)
		}
	}
	if err == nil && from.Nlink > 1 {
		j.links[from.Ino] = p.live.Ino
	}
	if err == nil && p.live.Nlink > 1 {
		j.taken[p.live.Ino] = true
	}
	return err
}

// matches reports whether a live file needs no more than its attributes restored.
func (j *job) matches(live, from vfs.Attr) bool {
	same := live.Ino == posix.Live(from.Ino)
	switch {
	case live.Type() != from.Type() || live.Size != from.Size || j.taken[live.Ino]:
		return false
	case same && live.BytesVersion == from.BytesVersion && live.Ctime == from.Ctime && live.Mtime == from.Mtime:
		return true // times alone would not do, since the writer chooses them
	case !same && j.caller.GetUid() == 0 && (live.UID != from.UID || live.GID != from.GID):
		return false // it is somebody else's, who may still have it open
	case !same && live.Nlink > 1 && (live.Mtime != from.Mtime || live.Mode != from.Mode):
		return false // its other names may lie outside the path
	case from.Type() != syscall.S_IFREG:
		return live.Rdev == from.Rdev && bytes.Equal(live.Target, from.Target)
	}
	// Stored bytes never change, so equal extents mean equal contents.
	had, hadErr := j.extents(from.Ino)
	has, hasErr := j.extents(live.Ino)
	return hadErr == nil && hasErr == nil && slices.Equal(had, has)
}

func (j *job) extents(ino uint64) ([]extent.Extent, error) {
	f, err := j.fs.Open(j.ctx, j.caller, ino, vfs.OpenOptions{Access: posix.Read})
	if err != nil {
		return nil, err
	}
	defer f.Release()
	var m extent.Map
	err = f.Extents(j.ctx, 0, func(e extent.Extent) bool {
		m.Put(e)
		return true
	})
	return slices.Collect(m.All()), err
}

// clone gives the file its name only once it is whole.
func (j *job) clone(p *place, from vfs.Attr) error {
	source, err := j.fs.Open(j.ctx, j.caller, from.Ino, vfs.OpenOptions{Access: posix.Read})
	if err != nil {
		return err
	}
	defer source.Release()
	f, _, err := j.fs.Create(j.ctx, j.caller, creation(p, from), posix.Write)
	if err != nil {
		return err
	}
	defer f.Release()
	for at := uint64(0); at < from.Size; {
		count, err := f.CloneFrom(j.ctx, source, at, at, from.Size-at)
		if err != nil {
			return err
		} else if count == 0 {
			return syscall.EIO // a power cut has shortened it
		}
		at += count
	}
	if err := j.copyAttributes(from, f.Ino()); err != nil {
		return err
	}
	return j.link(p, f.Ino())
}

func (j *job) link(p *place, ino uint64) (err error) {
	if err := j.displace(p); err != nil {
		return err
	}
	if p.live, err = j.fs.Link(j.ctx, j.caller, &pb.Link{Ino: ino, Dir: p.parent.live.Ino, Name: []byte(p.name)}); err == nil {
		j.Restored++
	}
	return err
}
