package namespace

import (
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// maxXattrNames is the longest list that listxattr(2) can return, less the ACLs' names.
const maxXattrNames = 64<<10 - len(posix.AccessACL+posix.DefaultACL) - 2

// Xattrs returns the extended attributes of n, other than its ACLs.
func (t *Tx) Xattrs(n *pb.Inode) *pb.Xattrs {
	all := new(pb.Xattrs)
	if n.HasXattrs {
		kv.Load(t.KV, kv.Xattrs.Key(n.Ino), all)
	}
	return all
}

// SetXattr sets or removes an extended attribute.
func (t *Tx) SetXattr(req *pb.SetXattr) error {
	n, err := t.Inode(req.Ino)
	if err != nil {
		return err
	}
	name := string(req.Name)
	if err := posix.MayUseXattr(t.Caller, n, name, posix.Write); err != nil {
		return err
	}
	t.touch(n)
	if name == posix.AccessACL || name == posix.DefaultACL {
		return posix.SetACL(t.Caller, n, name, req.Value, req.ClearSetGid)
	}

	rest, existed := t.xattrsWithout(n, name)
	switch {
	case len(req.Value) > posix.MaxXattrValue:
		return syscall.E2BIG
	case existed && req.Flags&unix.XATTR_CREATE != 0:
		return syscall.EEXIST
	case !existed && (req.Remove || req.Flags&unix.XATTR_REPLACE != 0):
		return syscall.ENODATA
	case !req.Remove:
		rest = append(rest, &pb.Xattr{Name: req.Name, Value: req.Value})
	}
	var names, values int
	for _, x := range rest {
		names += len(x.Name) + 1
		values += len(x.Value)
	}
	if names > maxXattrNames || names+values > posix.MaxXattrs {
		return syscall.ENOSPC
	}
	t.storeXattrs(n, rest)
	return nil
}

func (t *Tx) xattrsWithout(n *pb.Inode, name string) (rest []*pb.Xattr, existed bool) {
	all := t.Xattrs(n).List
	rest = slices.DeleteFunc(all, func(x *pb.Xattr) bool { return string(x.Name) == name })
	return rest, len(rest) < len(all)
}

func (t *Tx) storeXattrs(n *pb.Inode, list []*pb.Xattr) {
	if n.HasXattrs = len(list) > 0; n.HasXattrs {
		kv.Store(t.KV, kv.Xattrs.Key(n.Ino), &pb.Xattrs{List: list})
	} else {
		t.KV.Delete(kv.Xattrs.Key(n.Ino))
	}
}

// dropCapabilities does what Linux does to a file whose bytes or owner change.
func (t *Tx) dropCapabilities(n *pb.Inode) {
	if !n.HasXattrs || posix.IsDir(n) {
		return
	}
	if rest, existed := t.xattrsWithout(n, posix.Capabilities); existed {
		t.storeXattrs(n, rest)
	}
}
