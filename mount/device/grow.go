package device

import (
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// Grow raises the kernel's size of a file, which no reply can be relied on to do.
// It waits for a read or write that is in flight on the last page.
//
// It offers the last byte for the page cache, at an address that cannot be read. The
// kernel sets the size first, and then fails to copy, so no page changes.
func (c *Conn) Grow(node, size uint64) error {
	return c.notify(func() error {
		var message struct {
			fuse.OutHeader
			fuse.NotifyStoreOut
		}
		message.OutHeader = fuse.OutHeader{Length: uint32(unsafe.Sizeof(message)) + 1, Status: -int32(fuse.NOTIFY_STORE_CACHE)}
		message.NotifyStoreOut = fuse.NotifyStoreOut{Nodeid: node, Offset: size - 1, Size: 1}
		parts := [2]unix.Iovec{{Base: &bytesOf(&message)[0]}, {Len: 1}}
		parts[0].SetLen(int(unsafe.Sizeof(message)))
		_, _, errno := unix.Syscall(unix.SYS_WRITEV, uintptr(c.fd), uintptr(unsafe.Pointer(&parts)), uintptr(len(parts)))
		if errno == unix.EFAULT || errno == 0 {
			return nil
		}
		return errno
	})
}
