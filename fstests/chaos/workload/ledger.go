package workload

import (
	"fmt"
	"maps"
	"sync"
)

// promise is what must have survived.
type promise int

const (
	// closed holds against kills, and the loss of one machine.
	closed promise = iota
	// synced holds against a power cut of all machines.
	synced
)

// record says how far one thing has got, in versions that only grow. It starts at zero.
type record struct{ tried, closed, synced int }

// allows fails for a version that was never written, or is older than promised.
func (r record) allows(version int, p promise) error {
	least := r.closed
	if p == synced {
		least = r.synced
	}
	if version < least || version > r.tried {
		return fmt.Errorf("found version %d, but %d was synced, %d closed and %d tried", version, r.synced, r.closed, r.tried)
	}
	return nil
}

// ledger has a record for each of a job's things.
type ledger struct {
	mu      sync.Mutex
	records map[int]record
}

// change notes that a call is tried, makes it, and notes its success.
func (l *ledger) change(key, version int, syncs bool, call func() error) error {
	l.update(key, func(r *record) { r.tried = max(r.tried, version) })
	if err := call(); err != nil {
		return err
	}
	l.update(key, func(r *record) {
		if r.closed = max(r.closed, version); syncs {
			r.synced = max(r.synced, version)
		}
	})
	return nil
}

func (l *ledger) update(key int, change func(*record)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.records == nil {
		l.records = map[int]record{}
	}
	r := l.records[key]
	change(&r)
	l.records[key] = r
}

func (l *ledger) get(key int) record {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.records[key]
}

func (l *ledger) all() map[int]record {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.records)
}

// check looks at a thing, which others may be changing meanwhile.
func (l *ledger) check(key int, p promise, look func() (version int, err error)) error {
	before := l.get(key)
	version, err := look()
	if before.tried = l.get(key).tried; err == nil {
		err = before.allows(version, p)
	}
	if err != nil {
		return fmt.Errorf("number %d: %w", key, err)
	}
	return nil
}

func (l *ledger) checkAll(p promise, look func(key int) (version int, err error)) error {
	for key := range l.all() {
		if err := l.check(key, p, func() (int, error) { return look(key) }); err != nil {
			return err
		}
	}
	return nil
}
