package main

import (
	"os"
	"runtime"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// heapFloor is never touched, so it takes no memory. The collector counts it, and so
// does not run every few milliseconds in a busy daemon whose heap is small.
var heapFloor []byte //nolint:unused // only the collector looks at it

// tuneHeap trades some time for memory in large heaps, and the reverse in small ones.
// Setting GOGC turns it off.
func tuneHeap() {
	if os.Getenv("GOGC") != "" {
		return
	}
	heapFloor = make([]byte, 64<<20)
	debug.SetGCPercent(60)
	// The heap grows into this range once it is collected. Huge pages save page faults
	// and TLB misses, which are dear in virtual machines. It is only a hint.
	_ = unix.Madvise(make([]byte, 64<<20), unix.MADV_HUGEPAGE)
	runtime.GC()
}
