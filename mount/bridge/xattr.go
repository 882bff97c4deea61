package bridge

import (
	"bytes"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

func (b *Bridge) fillXattr(dest, value []byte, err error) (uint32, fuse.Status) {
	if err == nil && copy(dest, value) < len(value) {
		return uint32(len(value)), fuse.ERANGE
	}
	return uint32(len(value)), b.status(err)
}

// GetXAttr implements fuse.RawFileSystem.
func (b *Bridge) GetXAttr(_ <-chan struct{}, h *fuse.InHeader, name string, dest []byte) (uint32, fuse.Status) {
	value, err := b.fs.GetXattr(b.conn.Context(h), b.callerOf(h), b.ino(h.NodeId), name)
	return b.fillXattr(dest, value, err)
}

// ListXAttr implements fuse.RawFileSystem.
func (b *Bridge) ListXAttr(_ <-chan struct{}, h *fuse.InHeader, dest []byte) (uint32, fuse.Status) {
	names, err := b.fs.ListXattrs(b.conn.Context(h), b.callerOf(h), b.ino(h.NodeId))
	var list []byte
	for _, name := range names {
		list = append(append(list, name...), 0)
	}
	return b.fillXattr(dest, list, err)
}

// SetXAttr implements fuse.RawFileSystem.
func (b *Bridge) SetXAttr(_ <-chan struct{}, in *fuse.SetXAttrIn, name string, value []byte) fuse.Status {
	return b.setXattr(&in.InHeader, &pb.SetXattr{
		Name: []byte(name), Value: bytes.Clone(value), Flags: in.Flags, ClearSetGid: in.SetXAttrFlags&fuse.SETXATTR_ACL_KILL_SGID != 0,
	})
}

// RemoveXAttr implements fuse.RawFileSystem.
func (b *Bridge) RemoveXAttr(_ <-chan struct{}, h *fuse.InHeader, name string) fuse.Status {
	return b.setXattr(h, &pb.SetXattr{Name: []byte(name), Remove: true})
}

func (b *Bridge) setXattr(h *fuse.InHeader, req *pb.SetXattr) fuse.Status {
	req.Ino = b.ino(h.NodeId)
	ctx := b.conn.Context(h)
	if name := string(req.Name); name == posix.AccessACL || name == posix.DefaultACL {
		if err := b.checkOwner(ctx, h); err != nil {
			return b.status(err)
		}
	}
	return b.status(b.fs.SetXattr(ctx, b.callerOf(h), req))
}
