// Package stream carries protobuf messages over a connection, each after its
// length as a little-endian 32-bit number.
//
// Sessions use it instead of a gRPC stream, which passes every message through a
// goroutine of its own on each side. Here the sender writes the socket itself.
package stream

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/dfs/dfs/proto/pb"
)

const (
	maxMessage = 64 << 20
	headerSize = 4
	bufferSize = 64 << 10
)

// Conn may be read by one goroutine, and written by many.
type Conn struct {
	net.Conn
	in *bufio.Reader
	// large is the part received of a message that does not fit the buffer.
	large []byte

	mu         sync.Mutex
	out, spare []byte
	flushing   bool
}

// New wraps an authenticated connection.
func New(conn net.Conn) *Conn { return &Conn{Conn: conn, in: bufio.NewReaderSize(conn, bufferSize)} }

// Receive reads the next message into an empty one. After a timeout it can be called again.
func (c *Conn) Receive(message pb.Message) error {
	if c.large == nil {
		header, err := c.in.Peek(headerSize)
		if err != nil {
			return err
		}
		size := headerSize + int(binary.LittleEndian.Uint32(header))
		if size > maxMessage {
			return fmt.Errorf("a message of %d bytes is over the limit of %d", size, maxMessage)
		}
		if size <= bufferSize {
			frame, err := c.in.Peek(size)
			if err != nil {
				return err
			}
			_, _ = c.in.Discard(size) // they are buffered, and stay so until the next read
			return message.UnmarshalVT(frame[headerSize:])
		}
		c.large = make([]byte, 0, size)
	}
	frame := c.large[:cap(c.large)]
	n, err := io.ReadFull(c.in, frame[len(c.large):])
	if c.large = frame[:len(c.large)+n]; err != nil {
		return err
	}
	c.large = nil
	return message.UnmarshalVT(frame[headerSize:])
}

// Ready reports whether Receive would return without waiting.
func (c *Conn) Ready() bool {
	if c.in.Buffered() < headerSize {
		return false
	}
	header, _ := c.in.Peek(headerSize)
	return c.in.Buffered()-headerSize >= int(binary.LittleEndian.Uint32(header))
}

// Queue adds a message to those that Flush sends. It does not block. Like Flush,
// it reports a failure by closing the connection, which the reader then notices.
func (c *Conn) Queue(message pb.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	start := len(c.out)
	out, err := pb.Append(append(c.out, make([]byte, headerSize)...), message)
	if err != nil {
		_ = c.Close()
		return
	}
	binary.LittleEndian.PutUint32(out[start:], uint32(len(out)-start-headerSize))
	c.out = out
}

// Flush sends the queued messages, or leaves that to a Flush that is under way.
func (c *Conn) Flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.flushing {
		return
	}
	for c.flushing = true; len(c.out) > 0; {
		batch := c.out
		c.out, c.spare = c.spare, nil
		c.mu.Unlock()
		if _, err := c.Write(batch); err != nil {
			_ = c.Close()
		}
		c.mu.Lock()
		if cap(batch) <= 16*bufferSize {
			c.spare = batch[:0]
		}
	}
	c.flushing = false
}

// Send queues a message and flushes.
func (c *Conn) Send(message pb.Message) {
	c.Queue(message)
	c.Flush()
}
