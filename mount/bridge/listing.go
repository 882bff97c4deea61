package bridge

import (
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/internal/posix"
)

// dots is the offset after "." and "..". An entry's offset is its cookie plus that.
const dots = 2

// listing is a directory handle's place. The kernel reads a handle one request at a time.
type listing struct {
	// page has the entries after offset, which are the last if end is set.
	page   []vfs.Entry
	offset uint64
	end    bool
	// newest is the last cookie at the start. Later entries are left out, so that a
	// program that adds one for each that it reads comes to an end.
	newest  uint64
	started bool
}

// OpenDir implements fuse.RawFileSystem.
func (b *Bridge) OpenDir(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	ctx := b.conn.Context(&in.InHeader)
	file, err := b.fs.Open(ctx, b.callerOf(&in.InHeader), b.ino(in.NodeId), vfs.OpenOptions{Access: posix.Read})
	if err == nil {
		b.addHandle(file, syscall.O_RDONLY|syscall.O_DIRECTORY, out)
		out.OpenFlags = b.keepListing(ctx, b.handle(out.Fh), in.Pid)
	}
	return b.status(err)
}

// ReleaseDir implements fuse.RawFileSystem.
func (b *Bridge) ReleaseDir(in *fuse.ReleaseIn) { b.Release(nil, in) }

// FsyncDir implements fuse.RawFileSystem.
func (b *Bridge) FsyncDir(cancel <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	return b.Fsync(cancel, in)
}

// ReadDir implements fuse.RawFileSystem.
func (b *Bridge) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	return b.status(b.list(in, out.AddDirEntry))
}

// ReadDirPlus adds the attributes that are cached. The kernel looks the others up.
func (b *Bridge) ReadDirPlus(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	dir := b.ino(in.NodeId)
	return b.status(b.list(in, func(e fuse.DirEntry) bool {
		entry := out.AddDirLookupEntry(e)
		if entry != nil && e.Off > dots {
			if a, ok := b.fs.Cached(dir, e.Name); ok && a.Ino == e.Ino {
				b.fillFound(&in.InHeader, entry, dir, e.Name, &a)
			}
		}
		return entry != nil
	}))
}

// list adds entries until one does not fit. It fetches a page only before the
// first, since a reply cannot carry both entries and an error.
func (b *Bridge) list(in *fuse.ReadIn, add func(fuse.DirEntry) bool) error {
	ctx, h, dir := b.conn.Context(&in.InHeader), b.handle(in.Fh), b.ino(in.NodeId)
	h.mu.Lock()
	defer h.mu.Unlock()
	l, offset := &h.listing, max(in.Offset, dots)
	var parent uint64
	if in.Offset < dots || !l.started {
		a, err := b.fs.GetAttr(ctx, dir)
		if err != nil {
			return err
		}
		*l, parent = listing{newest: a.LastCookie, started: true}, a.Parent
	}
	if l.offset != offset || len(l.page) == 0 && !l.end {
		page, end, err := b.fs.ReadDir(ctx, b.callerOf(&in.InHeader), dir, offset-dots)
		if err != nil {
			return err
		}
		l.page, l.offset, l.end = page, offset, end
	}
	if in.Offset < 1 && !add(fuse.DirEntry{Name: ".", Ino: dir, Mode: syscall.S_IFDIR, Off: 1}) ||
		in.Offset < 2 && !add(fuse.DirEntry{Name: "..", Ino: parent, Mode: syscall.S_IFDIR, Off: 2}) {
		return nil
	}
	if in.Offset >= dots && (len(l.page) == 0 || l.page[0].Cookie > l.newest) {
		return b.completeListing(ctx, h)
	}
	for _, e := range l.page {
		if e.Cookie > l.newest || !add(fuse.DirEntry{Name: e.Name, Ino: e.Ino, Mode: e.Type, Off: e.Cookie + dots}) {
			break
		}
		l.page, l.offset = l.page[1:], e.Cookie+dots
	}
	return nil
}
