package restore

import (
	"bytes"
	"errors"
	"slices"
	"syscall"

	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/proto/pb"
)

// copyAttributes changes those that differ. As with cp -p, what needs a privilege
// that the caller lacks is left as it is.
func (j *job) copyAttributes(from vfs.Attr, ino uint64) error {
	to, err := j.fs.GetAttr(j.ctx, ino)
	set := func(change *pb.AttrChange) {
		var changed vfs.Attr
		if changed, err = j.fs.SetAttr(j.ctx, j.caller, &pb.SetAttr{Ino: ino, Change: change}); err == nil {
			to = changed
		}
		err = unlessForbidden(err)
	}
	if err == nil && to.UID != from.UID {
		set(&pb.AttrChange{Uid: &from.UID, Gid: &from.GID})
	}
	if err == nil && to.GID != from.GID {
		set(&pb.AttrChange{Gid: &from.GID})
	}
	if err == nil {
		err = j.copyXattrs(from.Ino, ino)
	}
	if err == nil {
		to, err = j.fs.GetAttr(j.ctx, ino) // an ACL changes the mode
	}
	if to.UID != from.UID || to.GID != from.GID {
		from.Mode &^= syscall.S_ISUID | syscall.S_ISGID
	}
	change := &pb.AttrChange{Atime: &from.Atime, Mtime: &from.Mtime}
	if to.Mode != from.Mode && from.Type() != syscall.S_IFLNK {
		change.Mode = new(from.Mode & 0o7777)
	}
	if err == nil && (change.Mode != nil || to.Atime != from.Atime || to.Mtime != from.Mtime) {
		set(change)
	}
	return err
}

func unlessForbidden(err error) error {
	if errors.Is(err, syscall.EPERM) {
		return nil
	}
	return err
}

// copyXattrs includes the ACLs, and removes those that were inherited.
func (j *job) copyXattrs(from, to uint64) error {
	had, err := j.fs.ListXattrs(j.ctx, j.caller, from)
	if err != nil {
		return err
	}
	has, err := j.fs.ListXattrs(j.ctx, j.caller, to)
	for _, name := range has {
		if err == nil && !slices.Contains(had, name) {
			err = unlessForbidden(j.fs.SetXattr(j.ctx, j.caller, &pb.SetXattr{Ino: to, Name: []byte(name), Remove: true}))
		}
	}
	for _, name := range had {
		if err == nil {
			err = j.copyXattr(from, to, name)
		}
	}
	return err
}

func (j *job) copyXattr(from, to uint64, name string) error {
	value, err := j.fs.GetXattr(j.ctx, j.caller, from, name)
	if err != nil {
		return err
	}
	if present, err := j.fs.GetXattr(j.ctx, j.caller, to, name); err == nil && bytes.Equal(present, value) {
		return nil
	}
	return unlessForbidden(j.fs.SetXattr(j.ctx, j.caller, &pb.SetXattr{Ino: to, Name: []byte(name), Value: value}))
}
