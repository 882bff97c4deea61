package device

import (
	"fmt"
	"time"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/internal/buffer"
)

// pollTime is about how long a caller takes to wake up and make its next request.
const pollTime = 100 * time.Microsecond

// exchange holds the arguments of go-fuse for one request after another.
type exchange struct {
	header fuse.OutHeader
	in     [1][]byte
	out    [2][]byte
}

// work serves requests for as long as it has the baton and they keep coming.
func (c *Conn) work() {
	x := new(exchange)
	for !c.baton.closed.Load() {
		n, errno := c.next()
		switch errno {
		case 0:
			if !c.dispatch(x, c.input.room()[:n]) {
				return
			}
		case unix.EINTR, unix.ENOENT:
		case unix.EAGAIN:
			c.baton.drop()
			return
		case unix.ENODEV, unix.ECONNABORTED:
			c.end(nil)
			return
		default:
			c.end(fmt.Errorf("read the FUSE device: %w", errno))
			return
		}
	}
}

// next reads a request, and polls briefly if there is none. It does not poll
// while other requests are blocked: what they wait for needs the processor.
func (c *Conn) next() (int, unix.Errno) {
	n, errno := receive(c.fd, c.input.room())
	if errno == unix.EAGAIN && !c.requests.anyBusy() {
		c.poller.Poll(pollTime, func() bool {
			n, errno = receive(c.fd, c.input.room())
			return errno != unix.EAGAIN
		})
	}
	return n, errno
}

// dispatch serves the message in c.input and reports whether we still have the
// baton. The message moves out first, since the baton may go at any moment.
func (c *Conn) dispatch(x *exchange, message []byte) bool {
	if view[fuse.InHeader](message).Opcode == opInterrupt {
		c.requests.interrupt(view[fuse.InterruptIn](message).Unique)
		return true
	}
	if len(message) > bulkSize {
		defer c.memory.putInput(c.input)
		c.input = c.memory.getInput()
		return c.serve(x, message)
	}
	own := buffer.Get(len(message))
	defer buffer.Put(own)
	copy(own, message)
	return c.serve(x, own)
}

func (c *Conn) serve(x *exchange, message []byte) (hasBaton bool) {
	r := c.requests.begin(view[fuse.InHeader](message))
	size := replySize(message)
	if len(message) > bulkSize || size > bulkSize {
		c.requests.block(r)
	}
	body, err := c.memory.getReply(&r.hard, size)
	if err != nil {
		c.replyError(x, r, fuse.EINTR)
		return c.finish(r)
	}
	defer c.memory.putReply(body)

	x.in[0], x.out[0], x.out[1] = message, bytesOf(&x.header), body
	n, status := c.server.HandleRequest(x.in[:], x.out[:])

	// The caller's next request follows our reply at once, and would wake the
	// standby, so we go for the baton first. But a bulk reply takes long to copy.
	if n <= bulkSize {
		hasBaton = c.finish(r)
	}
	switch {
	case !status.Ok():
		c.replyError(x, r, status)
	case n > 0:
		c.reply(x, r, body[:n-int(unsafe.Sizeof(x.header))])
	}
	if n > bulkSize {
		hasBaton = c.finish(r)
	}
	return hasBaton
}

// finish takes the baton back only to poll, so not while other requests are blocked.
func (c *Conn) finish(r *request) (hasBaton bool) {
	wasInline := c.requests.end(r)
	return wasInline || !c.requests.anyBusy() && c.baton.retake()
}

func (c *Conn) reply(x *exchange, r *request, body []byte) {
	// The other errors mean that nobody waits for the reply any more.
	if send(c.fd, &x.header, body) == unix.EINVAL {
		c.log.Errorf("the kernel refused a reply to opcode %d (status %d, %d bytes)", r.opcode, -x.header.Status, len(body))
		c.replyError(x, r, fuse.EIO)
	}
}

func (c *Conn) replyError(x *exchange, r *request, status fuse.Status) {
	x.header = fuse.OutHeader{Unique: r.unique, Status: -int32(status)}
	_ = send(c.fd, &x.header, nil) // Fails only if nobody waits for it.
}
