package device

import (
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// The opcodes that the loop looks at; go-fuse does not export them.
const (
	opReadlink    = 5
	opRead        = 15
	opGetxattr    = 22
	opListxattr   = 23
	opReaddir     = 28
	opSetlkw      = 33
	opInterrupt   = 36
	opIoctl       = 39
	opReaddirplus = 44
)

// fixedReplySize covers every reply that has no variable part.
const fixedReplySize = 512

// view reads the start of a message from the kernel as a T.
func view[T any](message []byte) *T {
	var t T
	return (*T)(unsafe.Pointer(&message[:unsafe.Sizeof(t)][0]))
}

func bytesOf[T any](t *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(t)), unsafe.Sizeof(*t))
}

// replySize is the room that the reply to message needs after its header.
func replySize(message []byte) int {
	switch view[fuse.InHeader](message).Opcode {
	case opRead, opReaddir, opReaddirplus:
		return int(view[fuse.ReadIn](message).Size)
	case opGetxattr, opListxattr:
		return max(fixedReplySize, int(view[fuse.GetXAttrIn](message).Size))
	case opIoctl:
		return fixedReplySize + int(view[fuse.IoctlIn](message).OutSize)
	case opReadlink:
		return unix.PathMax
	}
	return fixedReplySize
}

// receive reads one request. It never blocks, so the scheduler is not told.
func receive(fd int, into []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall(unix.SYS_READ, uintptr(fd), uintptr(unsafe.Pointer(&into[0])), uintptr(len(into)))
	return int(n), errno
}

// send writes one reply or notification, and sets the length in its header.
func send(fd int, header *fuse.OutHeader, body []byte) error {
	header.Length = uint32(unsafe.Sizeof(*header)) + uint32(len(body))
	parts := [2]unix.Iovec{{Base: &bytesOf(header)[0]}, {Base: unsafe.SliceData(body)}}
	parts[0].SetLen(int(unsafe.Sizeof(*header)))
	parts[1].SetLen(len(body))
	var errno unix.Errno
	if header.Unique == 0 {
		_, _, errno = unix.Syscall(unix.SYS_WRITEV, uintptr(fd), uintptr(unsafe.Pointer(&parts)), uintptr(len(parts)))
	} else { // unlike a notification, a reply never blocks
		_, _, errno = unix.RawSyscall(unix.SYS_WRITEV, uintptr(fd), uintptr(unsafe.Pointer(&parts)), uintptr(len(parts)))
	}
	if errno != 0 {
		return errno
	}
	return nil
}
