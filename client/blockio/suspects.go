package blockio

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// suspects is a set of nodes whose entries expire.
type suspects struct {
	term  time.Duration
	size  atomic.Int32 // spares a healthy cluster the lock and the clock
	mu    sync.Mutex
	until map[uint64]time.Time
}

func newSuspects(term time.Duration) *suspects {
	return &suspects{term: term, until: map[uint64]time.Time{}}
}

// with runs use on the entries that have not expired.
func (s *suspects) with(use func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(s.until, func(_ uint64, until time.Time) bool { return !until.After(now) })
	use()
	s.size.Store(int32(len(s.until)))
}

// add reports whether the node is a new suspect.
func (s *suspects) add(node uint64) (added bool) {
	s.with(func() {
		added = s.until[node].IsZero()
		s.until[node] = time.Now().Add(s.term)
	})
	return added
}

func (s *suspects) remove(node uint64) {
	if s.size.Load() > 0 {
		s.with(func() { delete(s.until, node) })
	}
}

func (s *suspects) clear() { s.with(func() { clear(s.until) }) }

// expiry is the zero time for a node that is not a suspect.
func (s *suspects) expiry(node uint64) (until time.Time) {
	if s.size.Load() > 0 {
		s.with(func() { until = s.until[node] })
	}
	return until
}

func (s *suspects) list() (nodes []uint64) {
	s.with(func() { nodes = slices.Sorted(maps.Keys(s.until)) })
	return nodes
}
