// Package timeline turns the counts that heartbeats carry into rates, and keeps the
// recent ones for charts. It does no I/O.
package timeline

import (
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/dfs/dfs/proto/pb"
)

const (
	// Period is the time between samples.
	Period = 2 * time.Second
	// capacity is an hour.
	capacity = int(time.Hour / Period)
	// paceWindow is how far back the pace of repair is judged.
	paceWindow = time.Minute
)

// Log is the recent samples, oldest first. It is safe for concurrent use.
type Log struct {
	mu      sync.Mutex
	samples []*pb.Sample
}

// Add appends samples. After a clock was set back, they replace those that seem later.
func (l *Log) Add(samples ...*pb.Sample) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range samples {
		l.samples = append(l.samples[:l.firstAfter(s.Millis-1)], s)
	}
	l.samples = l.samples[max(len(l.samples)-capacity, 0):]
}

func (l *Log) firstAfter(millis int64) int {
	return sort.Search(len(l.samples), func(i int) bool { return l.samples[i].Millis > millis })
}

// After returns the samples that are later than millis.
func (l *Log) After(millis int64) []*pb.Sample {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.samples[l.firstAfter(millis):])
}

// Newest is the time of the last sample, or zero.
func (l *Log) Newest() (millis int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.samples) > 0 {
		millis = l.samples[len(l.samples)-1].Millis
	}
	return millis
}

// Repair judges the progress of repair from the backlog now and the samples so far.
func (l *Log) Repair(backlog uint64, now time.Time) *pb.Repair {
	l.mu.Lock()
	defer l.mu.Unlock()
	repair, highest := &pb.Repair{Peak: backlog}, backlog
	for _, s := range slices.Backward(l.samples) {
		if s.Backlog == 0 || backlog == 0 {
			break
		}
		repair.Peak = max(repair.Peak, s.Backlog)
		if age := now.Sub(time.UnixMilli(s.Millis)); age <= paceWindow && s.Backlog > highest {
			highest = s.Backlog
			repair.LeftNanos = int64(float64(age) * float64(backlog) / float64(highest-backlog))
		}
	}
	return repair
}
