package vfs

import (
	"context"

	"github.com/dfs/dfs/internal/buffer"
)

// memory is the budget that written and read-ahead bytes share.
type memory struct {
	limit, used int
	// ahead is the part of used that holds read-ahead.
	ahead int
	freed signal
}

func (m *memory) get(n int) []byte {
	b := buffer.Get(n)
	m.used += cap(b)
	return b
}

func (m *memory) put(b []byte) {
	m.used -= cap(b)
	buffer.Put(b)
	m.freed.broadcast()
}

// roomToWrite reports whether the budget allows a write, at the cost of read-ahead.
func (v *FS) roomToWrite() bool {
	for v.memory.used >= v.memory.limit && v.dropOldestSegment() {
	}
	return v.memory.used < v.memory.limit
}

// awaitMemory gets all buffered bytes moving, and waits for some to be freed.
func (v *FS) awaitMemory(ctx context.Context) error {
	for n := range v.dirty {
		v.flushInBackground(n, true)
	}
	return v.await(ctx, v.memory.freed.wait())
}

// roomToReadAhead makes room for size more bytes, if writes leave it.
func (v *FS) roomToReadAhead(size int) bool {
	m, size := &v.memory, buffer.Capacity(size)
	for m.ahead+size > m.limit/2 && v.dropOldestSegment() {
	}
	return m.ahead+size <= m.limit/2 && m.used+size <= m.limit
}
