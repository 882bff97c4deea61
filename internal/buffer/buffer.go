// Package buffer pools byte slices, so that bulk data makes no garbage.
package buffer

import (
	"math/bits"
	"sync"
	"unsafe"
)

const (
	minShift = 9
	maxShift = 23
)

// Each pool holds pointers to the first bytes of slices of one capacity; a
// pointer, unlike a slice, fits an interface without an allocation.
var pools [maxShift + 1]sync.Pool

// Capacity is the memory that Get(n) takes: the next power of two.
func Capacity(n int) int { return 1 << shift(n) }

func shift(n int) int { return max(minShift, bits.Len(uint(max(n, 1)-1))) }

// Get returns n bytes with arbitrary contents.
func Get(n int) []byte {
	s := shift(n)
	if s <= maxShift {
		if first, ok := pools[s].Get().(*byte); ok {
			return unsafe.Slice(first, 1<<s)[:n]
		}
	}
	return make([]byte, n, 1<<s)
}

// Put takes back a slice from Get, which must not be used again.
func Put(b []byte) {
	if s := shift(cap(b)); s <= maxShift && cap(b) == 1<<s {
		pools[s].Put(unsafe.SliceData(b))
	}
}
