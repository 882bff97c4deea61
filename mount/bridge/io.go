package bridge

import (
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/client/vfs"
)

// use returns the handle of a request, which may be about to fill pages.
func (b *Bridge) use(in *fuse.InHeader, fh uint64, fillsPages bool) *handle {
	b.mu.Lock()
	defer b.mu.Unlock()
	h := b.handles[fh]
	h.node.unsettled = time.Time{}
	h.node.news.heardFrom(in.Pid)
	h.node.hasPages = h.node.hasPages || fillsPages
	return h
}

// bypass notes that the file has bytes that the kernel's pages lack.
func (b *Bridge) bypass(h *handle) {
	b.mu.Lock()
	defer b.mu.Unlock()
	h.node.bypassed = true
}

// Read implements fuse.RawFileSystem.
func (b *Bridge) Read(_ <-chan struct{}, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	// Reads for pages name no lock owner, even on a file opened with O_DIRECT.
	paged := in.ReadFlags&fuse.READ_LOCKOWNER == 0
	mode := vfs.Buffered
	if paged {
		mode = vfs.Paged
	} else if in.Flags&syscall.O_DIRECT != 0 {
		mode = vfs.Direct
	}
	n, err := b.use(&in.InHeader, in.Fh, paged).file.Read(b.conn.Context(&in.InHeader), buf, in.Offset, mode)
	if err != nil {
		return nil, b.status(err)
	}
	return fuse.ReadResultData(buf[:n]), fuse.OK
}

// Write implements fuse.RawFileSystem.
func (b *Bridge) Write(_ <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	flags := in.Flags
	if in.WriteFlags&fuse.WRITE_CACHE != 0 {
		flags = 0 // from a mapping, through any handle
	}
	direct := in.WriteFlags&fuse.WRITE_LOCKOWNER != 0
	ctx, h := b.conn.Context(&in.InHeader), b.use(&in.InHeader, in.Fh, !direct)
	w, err := h.file.Write(ctx, data, in.Offset, vfs.WriteOptions{
		Append: flags&syscall.O_APPEND != 0, ClearSetID: in.WriteFlags&fuse.WRITE_KILL_SUIDGID != 0,
	})
	b.noteSize(h, in.Offset+uint64(w.Count), false)
	if direct || err != nil || w.End != in.Offset+uint64(len(data)) {
		b.bypass(h)
	}
	if w.ModeChanged {
		_ = b.conn.InvalidateAttrs(in.NodeId) // the kernel does not expect that of a write
	}
	switch {
	case err != nil:
	case flags&syscall.O_DSYNC != 0 && h.direct: // for other handles the kernel sends FSYNC
		err = h.file.Sync(ctx)
	case flags&syscall.O_DIRECT != 0:
		err = h.file.Flush(ctx)
	}
	return uint32(w.Count), b.status(err)
}

// Fsync implements fuse.RawFileSystem.
func (b *Bridge) Fsync(_ <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	return b.status(b.handle(in.Fh).file.Sync(b.conn.Context(&in.InHeader)))
}

// Fallocate implements fuse.RawFileSystem.
func (b *Bridge) Fallocate(_ <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	h := b.handle(in.Fh)
	b.noteSize(h, in.Offset+in.Length, false)
	return b.status(h.file.Fallocate(b.conn.Context(&in.InHeader), in.Offset, in.Length, in.Mode))
}

// Lseek is SEEK_DATA and SEEK_HOLE.
func (b *Bridge) Lseek(_ <-chan struct{}, in *fuse.LseekIn, out *fuse.LseekOut) fuse.Status {
	var err error
	out.Offset, err = b.handle(in.Fh).file.Seek(b.conn.Context(&in.InHeader), in.Offset, in.Whence == unix.SEEK_HOLE)
	return b.status(err)
}

// CopyFileRange copies no bytes: the two files come to share blocks.
func (b *Bridge) CopyFileRange(_ <-chan struct{}, in *fuse.CopyFileRangeIn) (uint32, fuse.Status) {
	const most = 1 << 31
	from, to := b.handle(in.FhIn).file, b.handle(in.FhOut).file
	n, err := to.CloneFrom(b.conn.Context(&in.InHeader), from, in.OffIn, in.OffOut, min(in.Len, most))
	b.noteSize(b.handle(in.FhOut), in.OffOut+n, false)
	return uint32(n), b.status(err)
}
