package masters

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/dfs/dfs/internal/trust"
)

const (
	minPause   = 5 * time.Millisecond
	maxPause   = 200 * time.Millisecond
	maxLearned = 16
)

// Pool holds connections to the masters and remembers which one leads.
// It is safe for concurrent use.
type Pool struct {
	key   *trust.Key
	seeds int

	mu      sync.Mutex
	addrs   []string // The configured ones, then those learned, oldest first.
	current string
	size    int
	conns   map[string]*grpc.ClientConn // Nil once closed.
}

// New returns a pool that starts from addrs. It does not connect yet.
func New(key *trust.Key, addrs []string) *Pool {
	p := &Pool{key: key, seeds: len(addrs), size: len(addrs), addrs: slices.Clone(addrs), conns: map[string]*grpc.ClientConn{}}
	if len(addrs) > 0 {
		p.current = addrs[0]
	}
	return p
}

// Learn takes the full list of members that a master has reported.
func (p *Pool) Learn(addrs []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, addr := range addrs {
		p.add(addr)
	}
	if len(addrs) > 0 {
		p.size = len(addrs)
	}
}

// Len is the number of masters, by the last Learn or else as configured.
func (p *Pool) Len() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.size
}

// Suspect says that the leader went silent, so that calls try the others first.
func (p *Pool) Suspect() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.advance()
}

// Close ends all connections and the calls on them.
func (p *Pool) Close() {
	p.mu.Lock()
	conns := p.conns
	p.conns = nil
	p.mu.Unlock()
	for _, conn := range conns {
		conn.Close()
	}
}

// Do runs call on the leader, again and again while masters are unavailable or
// time out, until ctx ends. Any other error returns at once. call gets ctx
// itself, and sets its own deadline for one attempt.
func (p *Pool) Do(ctx context.Context, call func(context.Context, *grpc.ClientConn) error) error {
	return p.DoAt(ctx, func(addr string) error {
		conn, err := p.channel(addr)
		if err != nil {
			return err
		}
		return call(ctx, conn)
	})
}

// DoAt is like Do, for a call that connects by itself.
func (p *Pool) DoAt(ctx context.Context, call func(addr string) error) error {
	var cause error
	pause := minPause
	for failures := 1; ; failures++ {
		addr, err := p.pick()
		if err != nil {
			return err
		}
		err = call(addr)
		switch {
		case err == nil:
			return nil
		case trust.IsRefused(err):
			return plainError{err}
		case ctx.Err() != nil:
			if cause == nil {
				cause = err
			}
			return p.unreachable(ctx, cause)
		case !isOutage(err):
			return err
		}
		cause = err
		if known := p.moveOn(addr, leaderHint(err)); failures%known != 0 {
			continue
		}
		select {
		case <-ctx.Done():
			return p.unreachable(ctx, cause)
		case <-time.After(pause):
			pause = min(2*pause, maxPause)
		}
	}
}

func (p *Pool) unreachable(ctx context.Context, cause error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return fmt.Errorf("no leading master at %s (%w): %w", strings.Join(p.addrs, ","), plainError{cause}, ctx.Err())
}

func (p *Pool) pick() (string, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.conns == nil:
		return "", ErrClosed
	case p.current == "":
		return "", errors.New("no master address given")
	}
	return p.current, nil
}

func (p *Pool) channel(addr string) (*grpc.ClientConn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conns == nil {
		return nil, ErrClosed
	}
	if p.conns[addr] == nil {
		conn, err := p.key.NewClient(addr)
		if err != nil {
			return nil, fmt.Errorf("master %q: %w", addr, err)
		}
		p.conns[addr] = conn
	}
	return p.conns[addr], nil
}

// moveOn leaves a master that failed, unless another call has done so already.
// It returns the number of known addresses.
func (p *Pool) moveOn(failed, hint string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current == failed {
		if hint != "" && hint != failed {
			p.add(hint)
			p.current = hint
		} else {
			p.advance()
		}
	}
	return len(p.addrs)
}

func (p *Pool) advance() {
	if len(p.addrs) > 0 {
		p.current = p.addrs[(slices.Index(p.addrs, p.current)+1)%len(p.addrs)]
	}
}

func (p *Pool) add(addr string) {
	if addr == "" || slices.Contains(p.addrs, addr) {
		return
	}
	p.addrs = append(p.addrs, addr)
	if len(p.addrs) <= p.seeds+maxLearned {
		return
	}
	oldest := p.seeds
	if p.addrs[oldest] == p.current {
		oldest++
	}
	if conn := p.conns[p.addrs[oldest]]; conn != nil {
		conn.Close()
		delete(p.conns, p.addrs[oldest])
	}
	p.addrs = slices.Delete(p.addrs, oldest, oldest+1)
}
