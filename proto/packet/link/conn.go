// Package link speaks the packet protocol over pooled connections. Every
// exchange runs on its caller's goroutine.
package link

import (
	"errors"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/internal/buffer"
	"github.com/dfs/dfs/internal/quick"
	"github.com/dfs/dfs/proto/packet"
)

const (
	// outSize holds a batch of records. Less than this is cheaper to copy than
	// to send by itself.
	outSize   = 256 << 10
	copyLimit = 32 << 10
	// frameRoom fits the frame of a Data message.
	frameRoom = 64
)

// ErrSilent means that a peer has sent nothing for too long.
var ErrSilent = errors.New("the peer is silent")

// Wait describes an exchange so far. It is counted in ticks that the waiter
// lived through, so a pause of the waiter's own is not held against the peer.
type Wait struct{ Total, Silent time.Duration }

// Patience is consulted at each tick of a wait; an error ends the exchange.
type Patience interface{ Check(Wait) error }

// Limit is the Patience that bears so much silence.
type Limit time.Duration

// Check implements Patience.
func (l Limit) Check(w Wait) error {
	if w.Silent >= time.Duration(l) {
		return ErrSilent
	}
	return nil
}

// Conn is a connection that one goroutine may read while another writes.
//
// The ticks of a wait are read deadlines that are renewed only when they pass,
// so a quick exchange touches no timer.
type Conn struct {
	In *packet.Reader
	// WriteTimeout, if set, bounds each write to between half of it and all of it.
	WriteTimeout time.Duration

	socket   net.Conn
	tick     time.Duration
	patience Patience
	wait     Wait
	heard    bool // since the last tick
	answered bool // since Watch
	gaveUp   bool
	pumped   bool // a quick.Pump does the waiting

	out     []byte
	renewed time.Time // the write deadline

	// Kept for their slices.
	read   packet.Read
	tokens packet.Tokens
	reply  packet.Reply
	ack    packet.Ack
}

// NewConn wraps an authenticated connection.
func NewConn(socket net.Conn) *Conn {
	c := &Conn{socket: socket}
	c.In = packet.NewReader(c)
	return c
}

// Close may be called at any time, and ends reads and writes in progress.
func (c *Conn) Close() { _ = c.socket.Close() }

// Watch makes reads consult patience at every tick.
func (c *Conn) Watch(tick time.Duration, patience Patience) {
	c.patience, c.wait, c.heard, c.answered = patience, Wait{}, true, false
	if tick != c.tick {
		c.tick = tick
		c.nextTick()
	}
}

// A deadline fails only on a closed socket, which the next read reports.
func (c *Conn) nextTick() { _ = c.socket.SetReadDeadline(time.Now().Add(c.tick)) }

// Read reads the socket, for as long as the patience lasts. It feeds In.
func (c *Conn) Read(b []byte) (int, error) {
	for {
		n, err := c.socket.Read(b)
		if n > 0 {
			c.heard, c.answered = true, true
			return n, nil
		}
		if c.pumped || !errors.Is(err, os.ErrDeadlineExceeded) {
			return 0, err
		}
		if err := c.elapse(); err != nil {
			return 0, err
		}
	}
}

// elapse counts a tick, and starts the next unless the patience is over.
func (c *Conn) elapse() error {
	c.wait.Total += c.tick
	c.wait.Silent += c.tick
	if c.heard {
		c.wait.Silent, c.heard = 0, false
	}
	if err := c.patience.Check(c.wait); err != nil {
		c.gaveUp = true
		return err
	}
	c.nextTick()
	return nil
}

// Next returns the next frame that is not a heartbeat.
func (c *Conn) Next() (packet.Frame, error) {
	for {
		f, err := c.In.Next()
		if err != nil || f.Kind != packet.KindHeartbeat {
			return f, err
		}
	}
}

// Queue adds a frame to what Flush sends; frame is a message's Append method.
func (c *Conn) Queue(frame func(dst []byte) []byte) { c.out = frame(c.pending()) }

// Send queues a frame and flushes.
func (c *Conn) Send(frame func(dst []byte) []byte) error {
	c.Queue(frame)
	return c.Flush()
}

// pending is the queued bytes. An idle connection holds no buffer.
func (c *Conn) pending() []byte {
	if c.out == nil {
		c.out = buffer.Get(outSize)[:0]
	}
	return c.out
}

// Extend queues up to n bytes, at least a record's worth, for the caller to fill.
func (c *Conn) Extend(n int) ([]byte, error) {
	if outSize-len(c.out) < min(n, copyLimit)+frameRoom {
		if err := c.Flush(); err != nil {
			return nil, err
		}
	}
	start := len(c.pending())
	if room := outSize - frameRoom - start; n > room {
		n = room / packet.RecordSize * packet.RecordSize
	}
	c.out = c.out[:start+n]
	return c.out[start:], nil
}

// Forward queues a few records, or sends many at once without copying them.
func (c *Conn) Forward(records []byte) error {
	if len(c.out)+len(records) <= copyLimit {
		c.out = append(c.pending(), records...)
		return nil
	}
	parts := net.Buffers{c.out, records}
	if len(c.out) == 0 {
		parts = parts[1:]
	}
	c.renewWriteDeadline()
	_, err := parts.WriteTo(c.socket)
	c.dropQueue()
	return err
}

// Flush sends what is queued.
func (c *Conn) Flush() error {
	if len(c.out) == 0 {
		return nil
	}
	c.renewWriteDeadline()
	_, err := c.socket.Write(c.out)
	c.dropQueue()
	return err
}

func (c *Conn) dropQueue() {
	buffer.Put(c.out)
	c.out = nil
}

func (c *Conn) renewWriteDeadline() {
	if c.WriteTimeout > 0 && time.Since(c.renewed) > c.WriteTimeout/2 {
		c.renewed = time.Now()
		_ = c.socket.SetWriteDeadline(c.renewed.Add(c.WriteTimeout))
	}
}

// Clear reports whether the connection is unencrypted, which SendFile needs.
func (c *Conn) Clear() bool {
	_, ok := c.socket.(*quick.Conn)
	return ok
}

// SendFile flushes, then sends part of a file straight from the page cache. It
// sends less than size without an error if the file or the socket fails: the
// system call does not say which, but the next write does.
func (c *Conn) SendFile(file *os.File, offset, size int64) (int64, error) {
	if err := c.Flush(); err != nil {
		return 0, err
	}
	raw, err := c.socket.(*quick.Conn).SyscallConn()
	if err != nil {
		return 0, err
	}
	c.renewWriteDeadline()
	at, end := offset, offset+size
	err = raw.Write(func(socket uintptr) bool {
		for at < end {
			n, err := unix.Sendfile(int(socket), int(file.Fd()), &at, int(end-at))
			if n <= 0 && !errors.Is(err, unix.EINTR) {
				return !errors.Is(err, unix.EAGAIN)
			}
		}
		return true
	})
	return at - offset, err
}
