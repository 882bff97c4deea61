package monitor

import (
	"bufio"
	"crypto/tls"
	"net"
	"sync"
	"time"

	"golang.org/x/net/netutil"
)

const (
	// tlsHandshake is the first byte of every TLS connection, and of no HTTP request.
	tlsHandshake = 0x16
	// maxConnections leaves the daemon its descriptors, whatever reaches this port.
	maxConnections = 512
)

// eitherListener accepts HTTP and HTTPS on one port, since Prometheus expects the
// first and the console needs the second.
type eitherListener struct {
	net.Listener
	config   *tls.Config
	accepted chan accepted
	closed   chan struct{}
	close    func()
}

type accepted struct {
	conn net.Conn
	err  error
}

func newEitherListener(inner net.Listener, config *tls.Config) net.Listener {
	l := &eitherListener{
		Listener: netutil.LimitListener(inner, maxConnections), config: config, accepted: make(chan accepted), closed: make(chan struct{}),
	}
	l.close = sync.OnceFunc(func() { close(l.closed) })
	go func() {
		for {
			if conn, err := l.Listener.Accept(); err == nil {
				go l.sort(conn)
			} else if !l.deliver(accepted{err: err}) {
				return
			}
		}
	}()
	return l
}

// sort waits for a connection's first byte, which must not hold up the others.
func (l *eitherListener) sort(raw net.Conn) {
	in := bufio.NewReader(raw)
	_ = raw.SetReadDeadline(time.Now().Add(requestTimeout)) // If this fails, so does the read.
	first, err := in.Peek(1)
	var conn net.Conn = peekedConn{raw, in}
	if err == nil && first[0] == tlsHandshake {
		conn = tls.Server(conn, l.config)
	}
	if err != nil || !l.deliver(accepted{conn: conn}) {
		raw.Close()
	}
}

func (l *eitherListener) deliver(a accepted) bool {
	select {
	case l.accepted <- a:
		return true
	case <-l.closed:
		return false
	}
}

func (l *eitherListener) Accept() (net.Conn, error) {
	select {
	case a := <-l.accepted:
		return a.conn, a.err
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *eitherListener) Close() error {
	l.close()
	return l.Listener.Close()
}

type peekedConn struct {
	net.Conn
	in *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.in.Read(p) }
