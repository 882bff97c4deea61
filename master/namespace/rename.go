package namespace

import (
	"cmp"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

// Rename is renameat2.
func (t *Tx) Rename(req *pb.Rename) error {
	exchange := req.Flags == unix.RENAME_EXCHANGE
	if !exchange && req.Flags&^(unix.RENAME_NOREPLACE|unix.RENAME_WHITEOUT) != 0 {
		return syscall.EINVAL
	}
	from, err := t.find(req.FromDir, req.FromName)
	if err != nil {
		return err
	}
	to, err := t.find(req.ToDir, req.ToName)
	switch {
	case err != nil:
		return err
	case from.child == nil, exchange && to.child == nil:
		return syscall.ENOENT
	case to.child != nil && req.Flags&unix.RENAME_NOREPLACE != 0:
		return syscall.EEXIST
	case from.child == to.child:
		return nil
	}
	if err = t.mayMove(from, to); err == nil && exchange {
		err = t.mayMove(to, from)
	}
	if err != nil {
		return err
	}

	var left *pb.Inode
	switch {
	case exchange:
		left = to.child
	case to.child != nil && t.contains(to.child, from.dir):
		err = syscall.ENOTEMPTY
	case to.child != nil:
		err = t.unlink(to, posix.IsDir(from.child))
	}
	if err == nil && req.Flags&unix.RENAME_WHITEOUT != 0 {
		left, err = t.whiteout(from.dir)
	}
	if err == nil && to.child != nil {
		// A power cut must not trade the old, safe file for one that lost its bytes.
		err = t.requireSynced(from.child, left)
	}
	if err != nil {
		return err
	}
	t.fill(from, left)
	t.fill(to, from.child)
	t.touch(from.child)
	t.rehome(from.child, HandedDown(to.dir))
	if left != nil {
		t.touch(left)
		t.rehome(left, HandedDown(from.dir))
	}
	if to.child != nil && !exchange {
		t.discharge(to.child)
	}
	t.recountAtOnce()
	return nil
}

func (t *Tx) mayMove(from, to slot) error {
	n := from.child
	if t.contains(n, to.dir) {
		return syscall.EINVAL
	}
	err := cmp.Or(posix.MayRemove(t.Caller, from.dir, n), posix.Access(t.Caller, to.dir, posix.Write))
	if err == nil && posix.IsDir(n) && from.dir != to.dir {
		err = posix.Access(t.Caller, n, posix.Write) // its ".." changes
	}
	if err != nil {
		return err
	}
	return t.admit(n, to.dir)
}

// contains reports whether dir is top or lies below it.
func (t *Tx) contains(top, dir *pb.Inode) bool {
	if !posix.IsDir(top) || top.Parent == dir.Ino {
		return false
	}
	for dir.Ino != top.Ino {
		parent, err := t.Peek(dir.Parent)
		if err != nil || dir.Ino == posix.RootIno {
			return false
		}
		dir = parent
	}
	return true
}

func (t *Tx) whiteout(dir *pb.Inode) (*pb.Inode, error) {
	n, err := posix.NewInode(t.Caller, dir, &pb.Create{Mode: syscall.S_IFCHR}, t.Now)
	if err == nil {
		n.Ino, n.Nlink = t.NewID(), 1
		t.add(n)
	}
	return n, err
}
