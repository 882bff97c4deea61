package link

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dfs/dfs/internal/trust"
)

const (
	// DefaultSilence is how long a chunkd that owes an answer may send nothing.
	DefaultSilence = 3 * time.Second
	// Beats is the number of heartbeats that a chunkd sends in that time.
	Beats = 6

	maxIdlePerNode = 64
	// Connections are dropped after one to two sweeps, before a chunkd would.
	sweepInterval = 20 * time.Second
	requestTick   = 50 * time.Millisecond
)

// ErrClosed means that the pool was closed.
var ErrClosed = errors.New("the connection pool is closed")

// Pool keeps connections to chunkds between exchanges.
type Pool struct {
	// Silence may be changed before the first use.
	Silence time.Duration

	key   *trust.Key
	life  context.Context
	end   context.CancelFunc
	mu    sync.Mutex
	idle  map[string][]idleConn // the most recently used last
	sweep *time.Timer           // nil while nothing is idle

	localReads atomic.Uint64
}

type idleConn struct {
	*Conn
	old bool
}

// NewPool returns an empty pool.
func NewPool(key *trust.Key) *Pool {
	p := &Pool{Silence: DefaultSilence, key: key, idle: map[string][]idleConn{}}
	p.life, p.end = context.WithCancel(context.Background())
	return p
}

// Close drops the idle connections. Exchanges in progress fail at their next tick.
func (p *Pool) Close() {
	p.end()
	p.mu.Lock()
	defer p.mu.Unlock()
	for address := range p.idle {
		p.dropLocked(address)
	}
	if p.sweep != nil {
		p.sweep.Stop()
	}
}

func (p *Pool) drop(address string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropLocked(address)
}

func (p *Pool) dropLocked(address string) {
	for _, c := range p.idle[address] {
		c.Close()
	}
	delete(p.idle, address)
}

func (p *Pool) take(address string) *Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	conns := p.idle[address]
	if len(conns) == 0 {
		return nil
	}
	p.idle[address] = conns[:len(conns)-1]
	return conns[len(conns)-1].Conn
}

func (p *Pool) put(address string, c *Conn) {
	c.patience = nil
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil || len(p.idle[address]) >= maxIdlePerNode {
		c.Close()
		return
	}
	p.idle[address] = append(p.idle[address], idleConn{Conn: c})
	if p.sweep == nil {
		p.sweep = time.AfterFunc(sweepInterval, p.dropOld)
	}
}

func (p *Pool) dropOld() {
	p.mu.Lock()
	defer p.mu.Unlock()
	kept := map[string][]idleConn{}
	for address, conns := range p.idle {
		for _, c := range conns {
			if c.old {
				c.Close()
			} else {
				kept[address] = append(kept[address], idleConn{c.Conn, true})
			}
		}
	}
	p.idle, p.sweep = kept, nil
	if len(kept) > 0 {
		p.sweep = time.AfterFunc(sweepInterval, p.dropOld)
	}
}

// caller adds the ends of a context and of the pool to a Patience.
type caller struct {
	ctx      context.Context
	pool     *Pool
	patience Patience
}

func (c *caller) Check(w Wait) error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	if c.pool.life.Err() != nil {
		return ErrClosed
	}
	return c.patience.Check(w)
}

// begin runs exchange on a connection to address, which it returns on success.
// A pooled connection that turns out to be closed proves nothing about the
// node, which may have restarted, so the exchange then runs on a new one.
func (p *Pool) begin(ctx context.Context, address string, patience Patience, exchange func(*Conn) error) (*Conn, error) {
	ctx.Done() // a FUSE request learns from this that it is about to block
	patience = &caller{ctx, p, patience}
	if c := p.take(address); c != nil {
		err := c.run(patience, exchange)
		closed := err != nil && !c.answered && !c.gaveUp
		if closed || errors.Is(err, ErrSilent) {
			p.drop(address) // the others are no better
		}
		if !closed {
			return c, err
		}
	}
	c, err := p.dial(address, patience)
	if err != nil {
		return nil, err
	}
	return c, c.run(patience, exchange)
}

func (c *Conn) run(patience Patience, exchange func(*Conn) error) error {
	c.Watch(requestTick, patience)
	err := exchange(c)
	if err != nil {
		c.Close()
	}
	return err
}

func (p *Pool) dial(address string, patience Patience) (*Conn, error) {
	ctx, cancel := context.WithCancel(p.life)
	defer cancel()
	var socket net.Conn
	done := make(chan error, 1)
	go func() {
		var err error
		socket, err = p.key.Dial(ctx, address)
		done <- err
	}()
	ticker := time.NewTicker(requestTick)
	defer ticker.Stop()
	for waited := requestTick; ; waited += requestTick {
		select {
		case err := <-done:
			if err != nil {
				return nil, err
			}
			return NewConn(socket), nil
		case <-ticker.C:
		}
		if err := patience.Check(Wait{waited, waited}); err != nil {
			cancel()
			if <-done == nil {
				_ = socket.Close()
			}
			return nil, err
		}
	}
}
