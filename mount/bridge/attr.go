package bridge

import (
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

// preferredIO is the block size that programs such as cp size their buffers by.
const preferredIO = 1 << 20

func (id identity) fillAttr(out *fuse.Attr, a *vfs.Attr) {
	const sector = 512
	*out = fuse.Attr{
		Ino: a.Ino, Size: a.Size, Blocks: (a.Allocated + sector - 1) / sector,
		Mode: a.Mode, Nlink: a.Nlink, Owner: fuse.Owner{Uid: id.uids.of(a.UID), Gid: id.gids.of(a.GID)}, Rdev: a.Rdev, Blksize: preferredIO,
	}
	if a.IsDir() {
		out.Size, out.Blksize = posix.DirSize, posix.DirSize
	}
	out.Atime, out.Atimensec = splitTime(a.Atime)
	out.Mtime, out.Mtimensec = splitTime(a.Mtime)
	out.Ctime, out.Ctimensec = splitTime(a.Ctime)
}

func splitTime(nanos int64) (sec uint64, nsec uint32) {
	t := time.Unix(0, nanos)
	return uint64(t.Unix()), uint32(t.Nanosecond())
}

// GetAttr implements fuse.RawFileSystem.
func (b *Bridge) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	ctx := b.conn.Context(&in.InHeader)
	defer b.noteAnswered(b.noteAsked(b.ino(in.NodeId)))
	a, err := b.fs.GetAttr(ctx, b.ino(in.NodeId))
	if err != nil {
		return b.status(err)
	}
	if b.fillAttr(&out.Attr, &a); isAlias(in.NodeId) {
		return fuse.OK
	}
	cacheable, err := b.refreshPages(ctx, &a, in)
	if cacheable && err == nil {
		out.SetTimeout(b.fs.PromiseAttr(&a))
	}
	return b.status(err)
}

// SetAttr gives its attributes no timeout: the kernel would apply them even if
// an invalidation had overtaken the reply.
func (b *Bridge) SetAttr(_ <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	// With nothing to set, the kernel asks us to clear set-id bits that it saw.
	const incidental = fuse.FATTR_FH | fuse.FATTR_LOCKOWNER | fuse.FATTR_CTIME
	change := &pb.AttrChange{ClearSetId: in.Valid&fuse.FATTR_KILL_SUIDGID != 0 || in.Valid&^incidental == 0}
	req := &pb.SetAttr{Ino: b.ino(in.NodeId), Change: change, Open: in.Valid&fuse.FATTR_FH != 0}
	if mode, ok := in.GetMode(); ok {
		change.Mode = &mode
	}
	if uid, ok := in.GetUID(); ok {
		change.Uid = new(b.uids.of(uid))
	}
	if gid, ok := in.GetGID(); ok {
		change.Gid = new(b.gids.of(gid))
	}
	if size, ok := in.GetSize(); ok {
		req.Size = &size
	}
	if atime, ok := in.GetATime(); ok {
		change.Atime = new(posix.Nanos(atime))
	}
	if mtime, ok := in.GetMTime(); ok {
		change.Mtime = new(posix.Nanos(mtime))
	}
	if h := b.handle(in.Fh); req.Open && h != nil {
		if err := h.file.Check(); err != nil {
			return b.status(err)
		}
	}
	ctx := b.conn.Context(&in.InHeader)
	var refusal error
	if needsOwner(in.Valid) {
		refusal = b.checkOwner(ctx, &in.InHeader)
	} else if in.Valid&^incidental == 0 {
		refusal = b.checkClearing(ctx, &in.InHeader)
	}
	if refusal != nil {
		return b.status(refusal)
	}
	a, err := b.fs.SetAttr(ctx, b.callerOf(&in.InHeader), req)
	b.fillAttr(&out.Attr, &a)
	b.mu.Lock()
	defer b.mu.Unlock()
	if n := b.nodes[a.Ino]; n != nil && err == nil {
		n.record(&a)
	}
	return b.status(err)
}

// needsOwner is false for a truncate and a touch, which any writer may do.
func needsOwner(valid uint32) bool {
	const times, now = fuse.FATTR_ATIME | fuse.FATTR_MTIME, fuse.FATTR_ATIME_NOW | fuse.FATTR_MTIME_NOW
	return valid&(fuse.FATTR_MODE|fuse.FATTR_UID|fuse.FATTR_GID) != 0 ||
		valid&times != 0 && valid&now != now && valid&fuse.FATTR_SIZE == 0
}

// Readlink implements fuse.RawFileSystem.
func (b *Bridge) Readlink(_ <-chan struct{}, h *fuse.InHeader) ([]byte, fuse.Status) {
	a, err := b.fs.PeekAttr(b.conn.Context(h), b.ino(h.NodeId))
	return a.Target, b.status(err)
}
