package quick

import (
	"context"
	"errors"
	"math"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// attendLimit bounds the messages that a caller handles. It has a context to heed, and
// others' answers may never stop coming.
const attendLimit = 16

// Pump reads a connection's messages in order: on Run's goroutine, or on that of a
// caller who waits for one. The latter saves two hand-offs, which is a fifth of a call.
type Pump struct {
	socket *Conn
	// next handles one message, or returns the connection's os.ErrDeadlineExceeded.
	next func() error

	mu     sync.Mutex
	helped atomic.Bool
	// asking is set while a caller holds mu and sends. Whoever clears it takes mu over.
	asking atomic.Bool
	err    error
	poller Poller
}

// NewPump takes over the reading of a connection that has a Conn at its bottom.
// Until Run returns, a read that finds nothing fails with os.ErrDeadlineExceeded.
func NewPump(conn net.Conn, next func() error) *Pump {
	p := &Pump{socket: unwrap(conn), next: next}
	p.socket.setWaiting(false)
	p.socket.pump.Store(p)
	return p
}

// Run returns the first error. No message is handled after that. When the read
// deadline passes it calls overdue, which sets another or returns an error.
func (p *Pump) Run(overdue func() error) error {
	defer p.socket.setWaiting(true)
	defer p.socket.pump.Store(nil)
	unattended := func() bool { return !p.helped.Load() }
	for err := error(nil); ; err = p.socket.park(unattended) {
		p.mu.Lock()
		if p.drain(nil, math.MaxInt); p.err == nil && errors.Is(err, os.ErrDeadlineExceeded) {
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

// drain handles messages until there are none, done is closed or the allowance is
// spent. It returns what is left of that.
func (p *Pump) drain(done <-chan struct{}, allowance int) int {
	for ; allowance > 0 && !p.over(done); allowance-- {
		if err := p.next(); errors.Is(err, os.ErrDeadlineExceeded) {
			break
		} else if p.err = err; err != nil {
			_ = p.socket.SetReadDeadline(time.Unix(1, 0)) // which wakes Run, as does a closed socket
		}
	}
	return allowance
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
	p.helped.Store(true)
	p.asking.Store(true)
	if ask(); !p.asking.Swap(false) {
		return
	}
	allowance := attendLimit
	for allowance > 0 && !p.over(done) && p.socket.await(&p.poller, other) {
		allowance = p.drain(done, allowance)
	}
	if p.helped.Store(false); p.drain(nil, allowance) > 0 {
		p.mu.Unlock()
	} else {
		go p.handBack()
	}
}

// relieve is called before a write waits. The peer may in turn be waiting for us to read.
func (p *Pump) relieve() {
	if p != nil && p.asking.Swap(false) {
		go p.handBack()
	}
}

// handBack leaves the reading to Run, which wakes only for bytes that arrive later. It releases mu.
func (p *Pump) handBack() {
	defer p.mu.Unlock()
	p.helped.Store(false)
	p.drain(nil, math.MaxInt)
}

func (p *Pump) over(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return p.err != nil
	}
}
