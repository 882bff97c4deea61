package device

import (
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// InvalidateAttrs makes the kernel ask for an inode's attributes again. It takes
// no kernel lock. The error is ENOENT if the kernel does not have the inode.
func (c *Conn) InvalidateAttrs(node uint64) error { return c.invalidate(node, -1) }

// InvalidatePages also drops the inode's cached pages. It waits for the reads
// and writes that are in flight on them.
func (c *Conn) InvalidatePages(node uint64) error { return c.invalidate(node, 0) }

func (c *Conn) invalidate(node uint64, offset int64) error {
	return c.notify(func() error {
		header := fuse.OutHeader{Status: -int32(fuse.NOTIFY_INVAL_INODE)}
		return send(c.fd, &header, bytesOf(&fuse.NotifyInvalInodeOut{Ino: node, Off: offset}))
	})
}

func (c *Conn) notify(write func() error) error {
	// The lock is only ever taken for writing by Close, and we must not wait for that.
	if !c.fdMu.TryRLock() {
		return unix.ENOENT
	}
	defer c.fdMu.RUnlock()
	if c.closed {
		return unix.ENOENT
	}
	err := write()
	if err == unix.ENODEV {
		return unix.ENOENT
	}
	return err
}
