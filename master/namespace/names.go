package namespace

import (
	"cmp"
	"syscall"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

// Create makes an inode, or returns the existing one if the request allows that.
func (t *Tx) Create(req *pb.Create) (n *pb.Inode, created bool, err error) {
	var s slot
	unnamed := len(req.Name) == 0 && req.Open
	if unnamed {
		s.dir, err = t.directory(req.Dir, posix.Execute)
	} else {
		s, err = t.find(req.Dir, req.Name)
	}
	switch {
	case err != nil:
		return nil, false, err
	case s.dir.Nlink == 0:
		return nil, false, syscall.ENOENT
	case s.child != nil && req.OrExisting:
		return s.child, false, nil
	case s.child != nil:
		return nil, false, syscall.EEXIST
	case req.Open && req.Mode&syscall.S_IFMT != syscall.S_IFREG:
		return nil, false, syscall.EINVAL
	}
	n, err = posix.NewInode(t.Caller, s.dir, req, t.Now)
	if err = cmp.Or(posix.Access(t.Caller, s.dir, posix.Write), err); err != nil {
		return nil, false, err
	}
	n.Ino = t.NewID()
	t.add(n)
	t.charge(n, HandedDown(s.dir), true)
	if unnamed {
		n.Parent = s.dir.Ino
		t.addChore(n)
		return n, true, nil
	}
	n.Nlink = 1
	if posix.IsDir(n) {
		n.Nlink = 2
	}
	t.fill(s, n)
	return n, true, nil
}

// Link gives an inode another name. An unlinked file can get one only if it is
// open, since nothing else keeps it from being freed.
func (t *Tx) Link(req *pb.Link, open bool) error {
	s, err := t.find(req.Dir, req.Name)
	if err != nil {
		return err
	}
	n, err := t.Inode(req.Ino)
	switch {
	case err != nil:
		return err
	case s.child != nil:
		return syscall.EEXIST
	case n.Nlink == 0 && !open:
		return syscall.ENOENT
	case n.Nlink >= posix.MaxLinks && !posix.IsDir(n):
		return syscall.EMLINK
	}
	if err := cmp.Or(posix.Access(t.Caller, s.dir, posix.Write), posix.MayLink(t.Caller, n)); err != nil {
		return err
	}
	if err := t.admit(n, s.dir); err != nil {
		return err
	}
	if n.Nlink++; n.Nlink == 1 {
		n.Parent, n.LastAncestors = 0, nil
		t.charge(n, nil, false)
	}
	t.touch(n)
	t.fill(s, n)
	t.relabel(n, union(n.Quotas, HandedDown(s.dir)))
	return nil
}

// Remove is unlink or rmdir.
func (t *Tx) Remove(req *pb.Remove) error {
	s, err := t.find(req.Dir, req.Name)
	if err != nil {
		return err
	}
	if s.child == nil {
		return syscall.ENOENT
	}
	if err := t.unlink(s, req.Directory); err != nil {
		return err
	}
	t.fill(s, nil)
	t.discharge(s.child)
	return nil
}

// unlink takes a link from the inode in s, which must be of the expected kind.
func (t *Tx) unlink(s slot, directory bool) error {
	n := s.child
	switch err := posix.MayRemove(t.Caller, s.dir, n); {
	case err != nil:
		return err
	case directory && !posix.IsDir(n):
		return syscall.ENOTDIR
	case !directory && posix.IsDir(n):
		return syscall.EISDIR
	case n.Children > 0:
		return syscall.ENOTEMPTY
	case directory:
		n.Nlink = 0
	default:
		n.Nlink--
	}
	t.touch(n)
	if n.Nlink == 0 {
		t.addChore(n)
	}
	return nil
}
