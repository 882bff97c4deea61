// Package quick makes system calls that do not wait, without telling Go's scheduler.
//
// An ordinary system call in a process that was idle wakes the runtime's monitor
// thread, which then naps in steps of 20 µs. In a daemon that sleeps between small
// requests, that costs more than the requests do.
package quick

import (
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Conn is a TCP connection whose Read and Write wait only in the network poller.
type Conn struct {
	*net.TCPConn
	raw     syscall.RawConn
	in, out transfer
	pump    atomic.Pointer[Pump]
}

// transfer is the state of one direction, kept here so that a call allocates nothing.
type transfer struct {
	sync.Mutex
	wait  func(step func(uintptr) bool) error
	step  func(fd uintptr) (done bool)
	rest  []byte
	count int
	errno syscall.Errno
}

// Wrap returns a *Conn for a TCP connection, and any other as it is.
func Wrap(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	raw, _ := tcp.SyscallConn() // fails only for a nil connection
	c := &Conn{TCPConn: tcp, raw: raw}
	c.in.wait, c.out.wait = raw.Read, raw.Write
	c.in.step = func(fd uintptr) bool { return c.in.call(unix.SYS_READ, fd) != unix.EAGAIN }
	c.out.step = func(fd uintptr) bool {
		for len(c.out.rest) > 0 && c.out.call(unix.SYS_WRITE, fd) == 0 {
		}
		if c.out.errno != unix.EAGAIN {
			return true
		}
		c.pump.Load().relieve()
		return false
	}
	return c
}

func (t *transfer) call(trap, fd uintptr) syscall.Errno {
	var n uintptr
	for t.errno = unix.EINTR; t.errno == unix.EINTR; {
		n, _, t.errno = unix.RawSyscall(trap, fd, uintptr(unsafe.Pointer(&t.rest[0])), uintptr(len(t.rest)))
	}
	if t.errno == 0 {
		t.rest, t.count = t.rest[n:], t.count+int(n)
	}
	return t.errno
}

func (t *transfer) run(op string, b []byte) (int, error) {
	if len(b) == 0 {
		return 0, nil
	}
	t.Lock()
	defer t.Unlock()
	t.rest, t.count = b, 0
	err := t.wait(t.step)
	switch t.rest = nil; {
	case err != nil:
	case t.errno == unix.EAGAIN:
		err = os.ErrDeadlineExceeded
	case t.errno != 0:
		err = os.NewSyscallError(op, t.errno)
	}
	return t.count, err
}

func (c *Conn) Read(b []byte) (int, error) {
	n, err := c.in.run("read", b)
	if n == 0 && err == nil && len(b) > 0 {
		err = io.EOF
	}
	return n, err
}

func (c *Conn) Write(b []byte) (int, error) { return c.out.run("write", b) }

// Roomy reports whether a connection that has a Conn at its bottom can take a small
// message without waiting.
func Roomy(conn net.Conn) (roomy bool) {
	const nearlyEmpty = 4 << 10
	_ = unwrap(conn).raw.Control(func(fd uintptr) { // a closed socket has no room
		var queued int32
		_, _, errno := unix.RawSyscall(unix.SYS_IOCTL, fd, unix.SIOCOUTQ, uintptr(unsafe.Pointer(&queued)))
		roomy = errno == 0 && queued <= nearlyEmpty
	})
	return roomy
}

// ReadCached reads what the page cache has at once, and returns the count. The
// caller reads the rest in the ordinary way, which also reports any error.
func ReadCached(f *os.File, b []byte, offset int64) int {
	part := unix.Iovec{Base: unsafe.SliceData(b)}
	part.SetLen(len(b))
	n, _, errno := unix.RawSyscall6(unix.SYS_PREADV2, f.Fd(), uintptr(unsafe.Pointer(&part)), 1, uintptr(offset), 0, unix.RWF_NOWAIT)
	if errno != 0 {
		return 0
	}
	return int(n)
}

// WriteAt is for a write that only the page cache has to take. Should
// the disk hold it up all the same, the next garbage collection waits too.
func WriteAt(f *os.File, b []byte, offset int64) (int, error) {
	n, _, errno := unix.RawSyscall6(unix.SYS_PWRITE64, f.Fd(), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), uintptr(offset), 0, 0)
	if errno != 0 {
		n = 0
	}
	rest, err := f.WriteAt(b[n:], offset+int64(n))
	return int(n) + rest, err
}
