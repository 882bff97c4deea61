package quick

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A busy program also does other work, so a few polls in vain mean nothing.
	toleratedMisses = 4
	maxSkipsShift   = 5
	// timeSlice is about the least that a yield costs when another program wants the core.
	timeSlice = time.Millisecond
)

// SpareProcessor is false if keeping a processor to wait would only keep others from running.
var SpareProcessor = runtime.GOMAXPROCS(0) > 1

// Poller looks for something that is due in less time than it takes to sleep and be
// woken. It backs off while it finds nothing: the other side is slow or far away then,
// or needs our core. It is for one goroutine at a time.
type Poller struct{ misses, skips int }

// Poll calls found until that is true, for at most the limit, or not at all.
func (p *Poller) Poll(limit time.Duration, found func() bool) bool {
	if !p.due() || !SpareProcessor {
		return false
	}
	for start := time.Now(); time.Since(start) < limit; {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // the other side may have been woken on this core
		if !found() {
			continue
		}
		if time.Since(start) < timeSlice {
			p.hit()
		} else {
			p.missed() // a sleeper would have been woken sooner
		}
		return true
	}
	p.missed()
	return false
}

func (p *Poller) due() bool {
	if p.skips > 0 {
		p.skips--
		return false
	}
	return true
}

func (p *Poller) hit() { p.misses = 0 }

func (p *Poller) missed() {
	if p.misses++; p.misses > toleratedMisses {
		p.skips = 1 << min(p.misses-toleratedMisses-1, maxSkipsShift)
	}
}
