// Package meter times events cheaply enough for hot paths, in histograms that
// heartbeats can carry.
package meter

import (
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/dfs/dfs/proto/pb"
)

const (
	// Buckets counts the buckets. Each reaches twice as far as the one before, and
	// the last has no end.
	Buckets    = 21
	firstBound = 16 * time.Microsecond
	// timedOneIn keeps the cost of Start and Stop below one clock read an event.
	timedOneIn = 4
)

var born = time.Now()

// Age is the time since the process started.
func Age() time.Duration { return time.Since(born) }

// Bound is the duration that the events of a bucket stay below.
func Bound(bucket int) time.Duration { return firstBound << bucket }

// Histogram is safe for concurrent use. Its zero value is empty.
type Histogram struct {
	counts        [Buckets]atomic.Uint64
	nanos, starts atomic.Uint64
}

// Observe counts an event. A negative duration, from a clock that was set, is left out.
func (h *Histogram) Observe(d time.Duration) {
	if d >= 0 {
		h.counts[min(bits.Len64(uint64(d/firstBound)), Buckets-1)].Add(1)
		h.nanos.Add(uint64(d))
	}
}

// Start begins an event for Stop. Only every fourth one is timed and counted.
func (h *Histogram) Start() (began time.Duration) {
	if h.starts.Add(1)%timedOneIn != 1 {
		return 0
	}
	return Age()
}

// Stop ends an event.
func (h *Histogram) Stop(began time.Duration) {
	if began != 0 {
		h.Observe(Age() - began)
	}
}

// Latency returns the counts so far.
func (h *Histogram) Latency() *pb.Latency {
	l := &pb.Latency{Counts: make([]uint64, Buckets), TotalNanos: h.nanos.Load()}
	for i := range l.Counts {
		l.Counts[i] = h.counts[i].Load()
	}
	return l
}

// Sum adds up what histograms have gained. Its zero value is empty.
type Sum struct {
	Counts [Buckets]uint64
	Nanos  uint64
}

// SumOf takes a histogram as it was sent, which may be nil or of any length.
func SumOf(l *pb.Latency) (s Sum) {
	copy(s.Counts[:], l.GetCounts())
	s.Nanos = l.GetTotalNanos()
	return s
}

// AddGain adds what a histogram has gained between two readings.
func (s *Sum) AddGain(before, after *pb.Latency) {
	a, b := SumOf(before), SumOf(after)
	for i := range s.Counts {
		s.Counts[i] += Gain(a.Counts[i], b.Counts[i])
	}
	s.Nanos += Gain(a.Nanos, b.Nanos)
}

// Gain is how much a counter has grown.
func Gain(before, after uint64) uint64 { return after - min(before, after) }

// Count is the number of events.
func (s *Sum) Count() (count uint64) {
	for _, n := range s.Counts {
		count += n
	}
	return count
}

// Quantile estimates the duration that the fraction q of the events stay below.
func (s *Sum) Quantile(q float64) time.Duration {
	rank, lower := q*float64(s.Count()), time.Duration(0)
	for i, n := range s.Counts {
		if n > 0 && rank <= float64(n) {
			return lower + time.Duration(float64(Bound(i)-lower)*rank/float64(n))
		}
		rank, lower = rank-float64(n), Bound(i)
	}
	return 0
}
