package bridge

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

// handle is an open file or directory.
type handle struct {
	file *vfs.File
	node *node
	// direct handles go past the kernel's pages.
	direct bool
	// readable handles can be mapped or spliced from.
	readable bool

	mu sync.Mutex
	// owners has those who took record locks through the handle and have not closed it.
	owners  map[uint64]bool
	listing listing
}

func (b *Bridge) handle(fh uint64) *handle {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.handles[fh]
}

func optionsOf(flags, fuseFlags uint32) vfs.OpenOptions {
	return vfs.OpenOptions{
		Access: posix.OpenAccess(flags), Truncate: flags&syscall.O_TRUNC != 0, ClearSetID: fuseFlags&fuse.OPEN_KILL_SUIDGID != 0,
	}
}

// addHandle lets writers that cannot map the file go past the pages, which saves a
// copy. Appends must: the kernel would split them at pages, by a size that may be stale.
func (b *Bridge) addHandle(file *vfs.File, flags uint32, out *fuse.OpenOut) {
	access := posix.OpenAccess(flags)
	h := &handle{file: file, direct: access == posix.Write || access&posix.Write != 0 && flags&syscall.O_APPEND != 0}
	h.readable = access&posix.Read != 0 && flags&syscall.O_DIRECTORY == 0
	if out.OpenFlags = fuse.FOPEN_KEEP_CACHE; h.direct {
		out.OpenFlags |= fuse.FOPEN_DIRECT_IO
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lastFh++
	h.node, b.handles[b.lastFh], out.Fh = b.nodes[file.Ino()], h, b.lastFh
}

// Open implements fuse.RawFileSystem.
func (b *Bridge) Open(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	options := optionsOf(in.Flags, in.Mode)
	file, err := b.fs.Open(b.conn.Context(&in.InHeader), b.callerOf(&in.InHeader), b.ino(in.NodeId), options)
	if err != nil {
		return b.status(err)
	}
	if options.Truncate && options.ClearSetID {
		_ = b.conn.InvalidateAttrs(in.NodeId) // the kernel does not expect the mode to change
	}
	if b.addHandle(file, in.Flags, out); options.Truncate {
		b.noteSize(b.handle(out.Fh), 0, true)
	}
	return fuse.OK
}

// Tmpfile implements fuse.RawFileSystem.
func (b *Bridge) Tmpfile(cancel <-chan struct{}, in *fuse.CreateIn, out *fuse.CreateOut) fuse.Status {
	return b.Create(cancel, in, "", out)
}

// Create implements fuse.RawFileSystem.
func (b *Bridge) Create(_ <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	ctx := b.conn.Context(&in.InHeader)
	req := &pb.Create{
		Dir: b.ino(in.NodeId), Name: []byte(name), Mode: b.newMode(&in.InHeader, in.Mode), Umask: in.Umask,
		OrExisting: in.Flags&syscall.O_EXCL == 0,
	}
	file, a, err := b.fs.Create(ctx, b.callerOf(&in.InHeader), req, posix.OpenAccess(in.Flags))
	if err == nil && file == nil {
		file, a, err = b.openExisting(ctx, in, a)
	}
	if err != nil {
		return b.status(err)
	}
	// The kernel asks for the attributes at once unless they have a timeout, but no
	// invalidation is safe from this reply until the handle has been used.
	if n, cacheable := b.fillEntry(&in.InHeader, &out.EntryOut, req.Dir, name, &a); cacheable {
		b.mu.Lock()
		n.unsettled = time.Now().Add(replyPatience)
		b.mu.Unlock()
		timeout, wait := b.fs.PromiseAttrBriefly(&a)
		out.SetAttrTimeout(timeout)
		b.mu.Lock()
		n.unsettled = time.Now().Add(wait)
		b.mu.Unlock()
	}
	b.addHandle(file, in.Flags, &out.OpenOut)
	return fuse.OK
}

// openExisting opens what another client made after the kernel's lookup. The
// kernel believes the file to be new, and will not check its permissions.
func (b *Bridge) openExisting(ctx context.Context, in *fuse.CreateIn, a vfs.Attr) (*vfs.File, vfs.Attr, error) {
	switch a.Type() {
	case syscall.S_IFREG:
	case syscall.S_IFDIR:
		return nil, a, syscall.EISDIR
	default:
		return nil, a, syscall.ESTALE // the kernel walks the path again
	}
	caller := &pb.Caller{Uid: b.uids.of(in.Uid), Gid: b.gids.of(in.Gid), Groups: groupsOf(in.Pid)}
	if b.user != nil && caller.Uid != b.user.Uid {
		return nil, a, syscall.ESTALE // only the kernel can check the local user
	}
	file, err := b.fs.Open(ctx, cmp.Or(b.user, caller), a.Ino, optionsOf(in.Flags, in.OpenFlags))
	if err != nil {
		return nil, a, err
	}
	if a, err = b.fs.GetAttr(ctx, a.Ino); err != nil {
		file.Release()
	}
	return file, a, err
}

// Flush is close(2): it commits, and drops the closer's record locks.
func (b *Bridge) Flush(_ <-chan struct{}, in *fuse.FlushIn) fuse.Status {
	ctx, h := b.conn.Context(&in.InHeader), b.use(&in.InHeader, in.Fh, false)
	err := h.file.Flush(ctx)
	if err != nil {
		b.bypass(h) // the pages may hold bytes that were not stored
	}
	h.mu.Lock()
	delete(h.owners, in.LockOwner)
	h.mu.Unlock()
	return b.status(errors.Join(err, h.file.Unlock(ctx, in.LockOwner, false)))
}

// Release drops the locks that belong to the open file: its flock, and the record
// locks whose owner never closed it, which are OFD locks.
func (b *Bridge) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	const unlockFlock = 2 // FUSE_RELEASE_FLOCK_UNLOCK
	b.mu.Lock()
	h := b.handles[in.Fh]
	delete(b.handles, in.Fh)
	if h.node.kept.user == h {
		h.node.kept.user = nil
	}
	b.mu.Unlock()
	// Nobody hears of errors here, and an unlock is sent again until it is answered.
	ctx := b.conn.Context(&in.InHeader)
	if in.ReleaseFlags&unlockFlock != 0 {
		_ = h.file.Unlock(ctx, in.LockOwner, true)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for owner := range h.owners {
		_ = h.file.Unlock(ctx, owner, false)
	}
	h.file.Release()
}
