package quick

import (
	"context"
	"net"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Lone is a context whose caller may be all that the process has to do.
type Lone interface {
	context.Context
	// Alone reports whether it is, and names a descriptor that becomes readable when
	// that changes, or -1.
	Alone() (fd int, alone bool)
}

const (
	// answerTime is how long a nearby server takes for a small call, with a sync of a quick disk.
	answerTime = 400 * time.Microsecond
	// patience bounds how long await sleeps with a processor that Go's scheduler lacks.
	patience = 2 * time.Millisecond
)

// unwrap returns the Conn under layers that have a NetConn method, or nil.
func unwrap(conn net.Conn) *Conn {
	for {
		switch c := conn.(type) {
		case *Conn:
			return c
		case interface{ NetConn() net.Conn }:
			conn = c.NetConn()
		default:
			return nil
		}
	}
}

// setWaiting says whether Read waits when there is nothing to read, or returns
// os.ErrDeadlineExceeded. The reader then waits with await or park.
func (c *Conn) setWaiting(waiting bool) {
	c.in.Lock()
	defer c.in.Unlock()
	if c.in.wait = c.raw.Read; waiting {
		return
	}
	attempt := func(fd uintptr) { c.in.step(fd) }
	c.in.wait = func(func(uintptr) bool) error { return c.raw.Control(attempt) }
}

// await reports whether c became readable, soon and before the other descriptor did. It
// polls, and then, if there is such a descriptor, sleeps in the kernel, so that an answer
// wakes this very thread.
func (c *Conn) await(poller *Poller, other int) (ready bool) {
	_ = c.raw.Control(func(fd uintptr) { // a closed socket is not ready
		over := poller.Poll(answerTime, func() (over bool) {
			ready, over, _ = poll(fd, other, 0)
			return over
		})
		if !over && other >= 0 {
			ready, _, _ = poll(fd, other, patience)
		}
	})
	return ready
}

// park waits in the network poller until c is readable, at a moment when wanted
// says so. Whoever makes wanted true again must then read c until it is empty.
func (c *Conn) park(wanted func() bool) error {
	return c.raw.Read(func(fd uintptr) bool {
		for wanted() {
			if ready, _, errno := poll(fd, -1, 0); errno != unix.EINTR {
				return ready || errno != 0
			}
		}
		return false
	})
}

func poll(fd uintptr, other int, timeout time.Duration) (ready, either bool, errno unix.Errno) {
	fds := [2]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}, {Fd: int32(other), Events: unix.POLLIN}}
	limit := unix.NsecToTimespec(int64(timeout))
	_, _, errno = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fds)), uintptr(len(fds)), uintptr(unsafe.Pointer(&limit)), 0, 0, 0)
	return fds[0].Revents != 0, fds[0].Revents|fds[1].Revents != 0, errno
}
