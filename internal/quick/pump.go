package quick

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// Pump reads a connection's messages in order: on Run's goroutine, or on that of a
// caller who waits for one. The latter saves two hand-offs, which is a fifth of a call.
type Pump struct {
	socket *Conn
	// next handles one message, or returns the connection's os.ErrDeadlineExceeded.
	next func() error

	mu     sync.Mutex
	helped atomic.Bool
	err    error
	poller Poller
}

// NewPump takes over the reading of a connection that has a Conn at its bottom.
// Until Run returns, a read that finds nothing fails with os.ErrDeadlineExceeded.
func NewPump(conn net.Conn, next func() error) *Pump {
	p := &Pump{socket: unwrap(conn), next: next}
	p.socket.setWaiting(false)
	return p
}

// Run returns the first error. No message is handled after that. When the read
// deadline passes it calls overdue, which sets another or returns an error.
func (p *Pump) Run(overdue func() error) error {
	defer p.socket.setWaiting(true)
	unattended := func() bool { return !p.helped.Load() }
	for err := error(nil); ; err = p.socket.park(unattended) {
		p.mu.Lock()
		if p.drain(nil); p.err == nil && errors.Is(err, os.ErrDeadlineExceeded) {
			p.err = overdue()
		} else if p.err == nil {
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
			_ = p.socket.SetReadDeadline(time.Unix(1, 0)) // which wakes Run, as does a closed socket
		}
	}
	return true
}

// Attend calls ask. If ctx is all that the process has to do, it then handles
// messages itself for a moment, or until done is closed.
func (p *Pump) Attend(ctx context.Context, ask func(), done <-chan struct{}) {
	other, alone := -1, false
	if lone, ok := ctx.(Lone); ok && SpareProcessor {
		other, alone = lone.Alone()
	}
	if !alone || !p.mu.TryLock() {
		ask()
		return
	}
	defer p.mu.Unlock()
	p.helped.Store(true)
	ask()
	for !p.over(done) && p.socket.await(&p.poller, other) && !p.drain(done) {
	}
	p.helped.Store(false)
	p.drain(nil)
}

func (p *Pump) over(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return p.err != nil
	}
}
