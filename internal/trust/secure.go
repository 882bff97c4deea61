package trust

import (
	"bufio"
	"crypto/tls"
	"net"
	"sync"

	"github.com/dfs/dfs/internal/buffer"
)

const (
	readBufferSize  = 128 << 10
	writeBufferSize = 512 << 10
)

// secureConn is a TLS connection that makes few system calls. By itself,
// tls.Conn makes one for each record of 16 KiB.
type secureConn struct {
	net.Conn // The *tls.Conn.
	socket   *batchingSocket
	writing  sync.Mutex
}

func newSecureConn(raw net.Conn, side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) *secureConn {
	socket := &batchingSocket{Conn: raw, reader: bufio.NewReaderSize(raw, readBufferSize)}
	return &secureConn{Conn: side(socket, config), socket: socket}
}

func (c *secureConn) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if err := c.Conn.(*tls.Conn).Handshake(); err != nil {
		return 0, err
	}
	c.socket.cork(len(p))
	n, err := c.Conn.Write(p)
	if flushErr := c.socket.uncork(); flushErr != nil {
		return 0, flushErr
	}
	return n, err
}

// NetConn returns the connection underneath.
func (c *secureConn) NetConn() net.Conn { return c.socket.Conn }

// Close sends no closing alert, which could block. Our protocols have their own framing.
func (c *secureConn) Close() error { return c.socket.Close() }

// batchingSocket lies between TLS and the network.
type batchingSocket struct {
	net.Conn
	reader *bufio.Reader

	mu    sync.Mutex // TLS also writes while it reads.
	batch []byte     // Not nil while corked.
	err   error      // After a failed write the stream is torn for good.
}

func (s *batchingSocket) Read(p []byte) (int, error) { return s.reader.Read(p) }

func (s *batchingSocket) Write(record []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.batch)+len(record) > cap(s.batch) {
		s.flush()
	}
	if len(record) > cap(s.batch) {
		s.send(record)
	} else {
		s.batch = append(s.batch, record...)
	}
	if s.err != nil {
		return 0, s.err
	}
	return len(record), nil
}

// cork holds records back, with room for size bytes and their overhead.
func (s *batchingSocket) cork(size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.batch = buffer.Get(min(size+size/512+64, writeBufferSize))[:0]
}

func (s *batchingSocket) uncork() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flush()
	buffer.Put(s.batch)
	s.batch = nil
	return s.err
}

func (s *batchingSocket) flush() {
	s.send(s.batch)
	s.batch = s.batch[:0]
}

func (s *batchingSocket) send(p []byte) {
	if s.err == nil && len(p) > 0 {
		_, s.err = s.Conn.Write(p)
	}
}
