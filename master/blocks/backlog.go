package blocks

import (
	"context"
	"math"
	"sync"

	"github.com/dfs/dfs/internal/wake"
)

// backlog remembers the lowest id in a stored queue that may need work. Scanning
// from there, and only when there is something, steps over few tombstones.
type backlog struct {
	signal wake.Signal

	mu   sync.Mutex
	from uint64
}

// newBacklog returns a backlog that covers the whole queue.
func newBacklog() *backlog {
	b := &backlog{signal: wake.NewSignal()}
	b.signal.Raise()
	return b
}

func (b *backlog) add(id uint64) {
	b.mu.Lock()
	b.from = min(b.from, id)
	b.mu.Unlock()
	b.signal.Raise()
}

// take waits for work and returns where to scan from. What the caller leaves
// undone it must add again.
func (b *backlog) take(ctx context.Context) (from uint64, err error) {
	if err := b.signal.Wait(ctx); err != nil {
		return 0, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	from, b.from = b.from, math.MaxUint64
	return from, nil
}
