// Package bridge answers the kernel's FUSE requests from a client, and keeps the
// kernel's caches within that client's leases.
//
// Names get a short timeout, which a recall waits out. Attributes are invalidated
// before a lease is returned. Pages are dropped when the kernel next asks for
// attributes, which it does before it reads from them.
package bridge

import (
	"context"
	"errors"
	"sync"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/sirupsen/logrus"

	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/mount/device"
)

// Bridge is a fuse.RawFileSystem. Node ids are inode numbers, except the root's and aliases.
type Bridge struct {
	fuse.RawFileSystem
	identity
	fs       *vfs.FS
	conn     *device.Conn
	log      logrus.FieldLogger
	ctx      context.Context
	stop     context.CancelFunc
	watching sync.WaitGroup

	mu      sync.Mutex
	nodes   map[uint64]*node
	handles map[uint64]*handle
	lastFh  uint64
	aliases aliases
}

// Options is what the bridge needs agreed with the kernel.
func Options() *fuse.MountOptions {
	return &fuse.MountOptions{
		EnableLocks: true, EnableAcl: true, EnableSymlinkCaching: true,
		ExtraCapabilities: fuse.CAP_ATOMIC_O_TRUNC | fuse.CAP_DONT_MASK | fuse.CAP_HANDLE_KILLPRIV_V2 |
			fuse.CAP_SETXATTR_EXT | fuse.CAP_DIRECT_IO_ALLOW_MMAP | fuse.CAP_ASYNC_DIO,
		DisabledCapabilities: fuse.CAP_PASSTHROUGH | fuse.CAP_ALLOW_IDMAP,
	}
}

// New returns a bridge, which must be closed.
func New(fs *vfs.FS, conn *device.Conn, log logrus.FieldLogger) *Bridge {
	b := &Bridge{
		RawFileSystem: fuse.NewDefaultRawFileSystem(), identity: newIdentity(fs.User()), fs: fs, conn: conn, log: log,
		nodes: map[uint64]*node{fs.Root(): {lookups: 1}}, handles: map[uint64]*handle{},
	}
	b.ctx, b.stop = context.WithCancel(context.Background())
	fs.SetKernel(b)
	b.watching.Go(b.watchOpenFiles)
	return b
}

// Close stops the background work, once the kernel has gone.
func (b *Bridge) Close() {
	b.stop()
	b.watching.Wait()
}

func (b *Bridge) String() string { return "dfs" }

func (b *Bridge) ino(nodeID uint64) uint64 {
	if nodeID == fuse.FUSE_ROOT_ID {
		return b.fs.Root()
	}
	if isAlias(nodeID) {
		return b.aliased(nodeID)
	}
	return nodeID
}

func (b *Bridge) nodeID(ino uint64) uint64 {
	if ino == b.fs.Root() {
		return fuse.FUSE_ROOT_ID
	}
	return ino
}

// status converts an error. The caller sees only an errno, so any words go to the log.
func (b *Bridge) status(err error) fuse.Status {
	if err == nil {
		return fuse.OK
	}
	if errors.Is(err, context.Canceled) {
		return fuse.EINTR
	}
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok {
		errno = syscall.EIO
	}
	if err.Error() != errno.Error() {
		b.log.WithError(err).Warn("a call failed")
	}
	return fuse.Status(errno)
}

// StatFs reports the space for files at the replication of the mount's root, within its quotas.
func (b *Bridge) StatFs(_ <-chan struct{}, h *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	const unit = 4096
	space, err := b.fs.StatFS(b.conn.Context(h))
	*out = fuse.StatfsOut{
		Blocks: space.Total / unit, Bfree: (space.Total - space.Used) / unit, Bavail: space.Free / unit,
		Files: space.Files, Ffree: space.FreeFiles,
		Bsize: unit, Frsize: unit, NameLen: posix.MaxName,
	}
	return b.status(err)
}
