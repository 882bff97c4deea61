package device

import (
	"runtime"
	"time"
)

const (
	// pollTime is about what it costs to sleep and be woken.
	pollTime = 50 * time.Microsecond
	// A busy program also does other work, so a few polls in vain mean nothing.
	toleratedMisses = 4
	maxSkipsShift   = 4
)

// pacer decides whether to poll for the next request. It backs off while polls
// find nothing: requests are rare then, or the caller needs our core.
type pacer struct {
	enabled bool
	misses  int
	skips   int
}

// With one processor, keeping it to wait would only keep others from running.
var spareProcessor = runtime.GOMAXPROCS(0) > 1

func newPacer() pacer { return pacer{enabled: spareProcessor} }

func (p *pacer) shouldPoll() bool {
	if p.skips > 0 {
		p.skips--
		return false
	}
	return p.enabled
}

func (p *pacer) hit() { p.misses = 0 }

func (p *pacer) missed() {
	if p.misses++; p.misses > toleratedMisses {
		p.skips = 1 << min(p.misses-toleratedMisses-1, maxSkipsShift)
	}
}
