package quick

import (
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// lingerTime is about how long a nearby client takes from one answer to its next call.
const lingerTime = 100 * time.Microsecond

// lastLingerer is the lingering connection that was read last.
var lastLingerer atomic.Pointer[Conn]

// Linger makes reads poll before they wait, on a connection that has a Conn at its
// bottom. They do so only while no other such connection is read, so a busy server
// spends nothing on it.
func Linger(conn net.Conn) {
	c := unwrap(conn)
	if c == nil {
		return
	}
	var poller Poller
	arrived := func(fd uintptr) bool { return c.in.call(unix.SYS_READ, fd) != unix.EAGAIN }
	c.in.Lock()
	defer c.in.Unlock()
	c.in.step = func(fd uintptr) bool {
		if !arrived(fd) && lastLingerer.Load() == c {
			poller.Poll(lingerTime, func() bool { return arrived(fd) || lastLingerer.Load() != c })
		}
		if c.in.errno == unix.EAGAIN {
			return false
		}
		lastLingerer.Store(c)
		return true
	}
}
