package stream

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"github.com/dfs/dfs/internal/quick"
)

// Pump reads a Conn's messages in order: on Run's goroutine, or on that of a caller
// who waits for an answer. The latter saves two hand-offs, which is a fifth of a call.
type Pump struct {
	conn   *Conn
	socket *quick.Conn
	// next receives and handles one message.
	next func() error

	mu     sync.Mutex
	helped atomic.Bool
	err    error
}

// NewPump takes over the reading of a connection from package trust.
func NewPump(conn *Conn, next func() error) *Pump {
	p := &Pump{conn: conn, socket: quick.Unwrap(conn.Conn), next: next}
	p.socket.StopWaiting()
	return p
}

// Run returns the first error. No message is handled after that.
func (p *Pump) Run() error {
	unattended := func() bool { return !p.helped.Load() }
	for err := error(nil); ; err = p.socket.Park(unattended) {
		p.mu.Lock()
		if p.drain(nil); p.err == nil {
			p.err = err
		}
		err = p.err
		p.mu.Unlock()
		if err != nil {
			return err
		}
	}
}

// drain handles messages until there are none, or done is closed.
func (p *Pump) drain(done <-chan struct{}) (finished bool) {
	for p.err == nil {
		select {
		case <-done:
			return true
		default:
		}
		if err := p.next(); errors.Is(err, os.ErrDeadlineExceeded) {
			return false
		} else if p.err = err; err != nil {
			_ = p.conn.Close() // which Run notices
		}
	}
	return true
}

// FlushFor flushes the connection. If ctx is all that the process has to do, it then
// handles messages itself for a moment, or until done is closed.
func (p *Pump) FlushFor(ctx context.Context, done <-chan struct{}) {
	other, alone := -1, false
	if lone, ok := ctx.(quick.Lone); ok {
		other, alone = lone.Alone()
	}
	if !alone || !p.mu.TryLock() {
		p.conn.Flush()
		return
	}
	defer p.mu.Unlock()
	p.helped.Store(true)
	p.conn.Flush()
	for p.socket.Await(other) && !p.drain(done) {
	}
	p.helped.Store(false)
	p.drain(nil)
}
