package vfs

import (
	"context"
	"strings"
	"syscall"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

// withXattrs runs use on an inode and all its extended attributes, ACLs included.
func (v *FS) withXattrs(ctx context.Context, ino uint64, use func(*pb.Inode, []*pb.Xattr)) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	n := v.use(ino)
	defer v.unuse(n)
	answer := func(stored []*pb.Xattr) {
		view, all := n.view(), stored[:len(stored):len(stored)]
		if view.AccessAcl != nil {
			all = append(all, &pb.Xattr{Name: []byte(posix.AccessACL), Value: view.AccessAcl})
		}
		if view.DefaultAcl != nil {
			all = append(all, &pb.Xattr{Name: []byte(posix.DefaultACL), Value: view.DefaultAcl})
		}
		use(view, all)
	}
	if v.holds(n, pb.Level_READ) && (n.xattrs != nil || !n.stored.HasXattrs) {
		answer(n.xattrs.GetList())
		return nil
	}
	_, err := v.do(ctx, call{
		request: &pb.Request{Op: &pb.Request_GetXattrs{GetXattrs: &pb.GetXattrs{Ino: ino}}},
		use: func(r *pb.Reply) {
			v.keepXattrs(n, r.Xattrs)
			answer(r.Xattrs.GetList())
		},
	})
	return err
}

// keepXattrs caches the attributes, and counts their size against the bound on names.
func (v *FS) keepXattrs(n *inode, xattrs *pb.Xattrs) {
	v.names -= xattrWeight(n.xattrs)
	if n.xattrs = nil; n.level >= pb.Level_READ {
		n.xattrs = xattrs
	}
	v.names += xattrWeight(n.xattrs)
}

func xattrWeight(xattrs *pb.Xattrs) (names int) {
	const bytesPerName = 128
	for _, x := range xattrs.GetList() {
		names += 1 + (len(x.Name)+len(x.Value))/bytesPerName
	}
	return names
}

// GetXattr returns the value of an extended attribute, which must not be changed.
func (v *FS) GetXattr(ctx context.Context, caller *pb.Caller, ino uint64, name string) (value []byte, err error) {
	var refusal error
	err = v.withXattrs(ctx, ino, func(n *pb.Inode, all []*pb.Xattr) {
		if refusal = posix.MayUseXattr(caller, n, name, posix.Read); refusal != nil {
			return
		}
		refusal = syscall.ENODATA
		for _, x := range all {
			if string(x.Name) == name {
				value, refusal = x.Value, nil
			}
		}
	})
	if err == nil {
		err = refusal
	}
	return value, err
}

// ListXattrs returns the names of the extended attributes.
func (v *FS) ListXattrs(ctx context.Context, caller *pb.Caller, ino uint64) (names []string, err error) {
	err = v.withXattrs(ctx, ino, func(_ *pb.Inode, all []*pb.Xattr) {
		for _, x := range all {
			// The kernel does not filter these for FUSE.
			if name := string(x.Name); caller.GetUid() == 0 || !strings.HasPrefix(name, "trusted.") {
				names = append(names, name)
			}
		}
	})
	return names, err
}

// SetXattr sets or removes an extended attribute.
func (v *FS) SetXattr(ctx context.Context, caller *pb.Caller, req *pb.SetXattr) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	_, err := v.change(ctx, v.enter(req.Ino), call{request: &pb.Request{Caller: caller, Op: &pb.Request_SetXattr{SetXattr: req}}})
	return err
}
