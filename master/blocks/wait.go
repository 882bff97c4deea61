package blocks

import (
	"context"
	"math"
	"sync"
	"time"
)

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// signal wakes one worker, now or when it next waits.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (s signal) wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-s:
		return nil
	}
}

// backlog remembers the lowest id in a stored queue that may need work. Scanning
// from there, and only when there is something, steps over few tombstones.
type backlog struct {
	signal signal

	mu   sync.Mutex
	from uint64
}

// newBacklog returns a backlog that covers the whole queue.
func newBacklog() *backlog {
	b := &backlog{signal: newSignal()}
	b.signal.raise()
	return b
}

func (b *backlog) add(id uint64) {
	b.mu.Lock()
	b.from = min(b.from, id)
	b.mu.Unlock()
	b.signal.raise()
}

// take waits for work and returns where to scan from. What the caller leaves
// undone it must add again.
func (b *backlog) take(ctx context.Context) (from uint64, err error) {
	if err := b.signal.wait(ctx); err != nil {
		return 0, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	from, b.from = b.from, math.MaxUint64
	return from, nil
}
