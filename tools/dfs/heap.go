package main

import (
	"os"
	"runtime/debug"
)

// heapFloor is never touched, so it takes no memory. The collector counts it, and so
// does not run every few milliseconds in a busy daemon whose heap is small.
var heapFloor []byte //nolint:unused // only the collector looks at it

// tuneHeap trades some time for memory in large heaps, and the reverse in small ones.
func tuneHeap() {
	if os.Getenv("GOGC") == "" {
		heapFloor = make([]byte, 64<<20)
		debug.SetGCPercent(60)
	}
}
