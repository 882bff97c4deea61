package bridge

import (
	"errors"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/proto/pb"
)

// fillEntry introduces an inode to the kernel, and leaves its attributes without
// a timeout. It reports whether they may have one.
func (b *Bridge) fillEntry(h *fuse.InHeader, out *fuse.EntryOut, dir uint64, name string, a *vfs.Attr) (n *node, cacheable bool) {
	out.NodeId = b.nodeID(a.Ino)
	b.fillAttr(&out.Attr, a)
	out.SetEntryTimeout(b.fs.PromiseName(dir, name, a.Ino))
	return b.remember(a, placeOf(dir, name), h.Pid)
}

// fillFound is for lookups and listings, whose replies the kernel ignores if an
// invalidation has overtaken them.
func (b *Bridge) fillFound(h *fuse.InHeader, out *fuse.EntryOut, dir uint64, name string, a *vfs.Attr) {
	if _, cacheable := b.fillEntry(h, out, dir, name, a); cacheable {
		out.SetAttrTimeout(b.fs.PromiseAttr(a))
	}
}

// Lookup implements fuse.RawFileSystem.
func (b *Bridge) Lookup(_ <-chan struct{}, h *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	if isAlias(h.NodeId) {
		b.passAlias(h.NodeId)
		return fuse.Status(syscall.ESTALE)
	}
	dir := b.ino(h.NodeId)
	b.noteLookup(dir, h.Pid)
	a, err := b.fs.Lookup(b.conn.Context(h), b.callerOf(h), dir, name)
	switch {
	case err == nil:
		if out.NodeId = b.aliasFor(&a, placeOf(dir, name), h.Pid); out.NodeId != 0 {
			b.fillAttr(&out.Attr, &a)
		} else {
			b.fillFound(h, out, dir, name, &a)
		}
	case errors.Is(err, syscall.ENOENT):
		out.SetEntryTimeout(b.fs.PromiseName(dir, name, 0))
		return fuse.OK
	}
	return b.status(err)
}

func (b *Bridge) make(h *fuse.InHeader, name string, req *pb.Create, out *fuse.EntryOut) fuse.Status {
	req.Dir, req.Name, req.Mode = b.ino(h.NodeId), []byte(name), b.newMode(h, req.Mode)
	a, err := b.fs.Make(b.conn.Context(h), b.callerOf(h), req)
	if err == nil {
		b.fillEntry(h, out, req.Dir, name, &a)
	}
	return b.status(err)
}

// Mknod implements fuse.RawFileSystem.
func (b *Bridge) Mknod(_ <-chan struct{}, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	return b.make(&in.InHeader, name, &pb.Create{Mode: in.Mode, Umask: in.Umask, Rdev: in.Rdev}, out)
}

// Mkdir implements fuse.RawFileSystem.
func (b *Bridge) Mkdir(_ <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	return b.make(&in.InHeader, name, &pb.Create{Mode: syscall.S_IFDIR | in.Mode&0o7777, Umask: in.Umask}, out)
}

// Symlink implements fuse.RawFileSystem.
func (b *Bridge) Symlink(_ <-chan struct{}, h *fuse.InHeader, target, name string, out *fuse.EntryOut) fuse.Status {
	return b.make(h, name, &pb.Create{Mode: syscall.S_IFLNK, Target: []byte(target)}, out)
}

// Link implements fuse.RawFileSystem.
func (b *Bridge) Link(_ <-chan struct{}, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	req := &pb.Link{Ino: b.ino(in.Oldnodeid), Dir: b.ino(in.NodeId), Name: []byte(name)}
	a, err := b.fs.Link(b.conn.Context(&in.InHeader), b.callerOf(&in.InHeader), req)
	if err == nil {
		b.fillEntry(&in.InHeader, out, req.Dir, name, &a)
	}
	return b.status(err)
}

// Unlink implements fuse.RawFileSystem.
func (b *Bridge) Unlink(_ <-chan struct{}, h *fuse.InHeader, name string) fuse.Status {
	return b.status(b.fs.Remove(b.conn.Context(h), b.callerOf(h), &pb.Remove{Dir: b.ino(h.NodeId), Name: []byte(name)}))
}

// Rmdir implements fuse.RawFileSystem.
func (b *Bridge) Rmdir(_ <-chan struct{}, h *fuse.InHeader, name string) fuse.Status {
	req := &pb.Remove{Dir: b.ino(h.NodeId), Name: []byte(name), Directory: true}
	return b.status(b.fs.Remove(b.conn.Context(h), b.callerOf(h), req))
}

// Rename implements fuse.RawFileSystem.
func (b *Bridge) Rename(_ <-chan struct{}, in *fuse.RenameIn, from, to string) fuse.Status {
	placed, err := b.fs.Rename(b.conn.Context(&in.InHeader), b.callerOf(&in.InHeader), &pb.Rename{
		FromDir: b.ino(in.NodeId), FromName: []byte(from), ToDir: b.ino(in.Newdir), ToName: []byte(to), Flags: in.Flags,
	})
	b.noteRenamed(placed, in.Pid)
	return b.status(err)
}
