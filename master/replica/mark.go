package replica

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A mark is a number that only rises. It wakes only the waiters that it reaches.
type mark struct {
	value atomic.Uint64

	mu      sync.Mutex
	waiters []waiter
}

type waiter struct {
	target  uint64
	reached chan struct{}
}

func (m *mark) get() uint64 { return m.value.Load() }

func (m *mark) raise(to uint64) {
	if to <= m.get() {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.value.Store(max(to, m.get()))
	m.waiters = slices.DeleteFunc(m.waiters, func(w waiter) bool {
		if w.target <= to {
			close(w.reached)
		}
		return w.target <= to
	})
}

// reached returns a channel that is closed once the mark is at the target.
func (m *mark) reached(target uint64) <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	w := waiter{target, make(chan struct{})}
	if target <= m.get() {
		close(w.reached)
	} else {
		m.waiters = append(m.waiters, w)
	}
	return w.reached
}
