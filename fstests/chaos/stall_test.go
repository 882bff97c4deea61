package chaos_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/dfs/dfs/fstests/probe"
)

var trials = flag.Int("trials", 5, "how often BenchmarkFailover loses the leader in each way")

// BenchmarkFailover reports how long calls stall when the leader goes. Its machine
// also has a chunkd, which is cut off with it.
func BenchmarkFailover(b *testing.B) {
	b.ReportMetric(0, "ns/op") // Hides it.
	s := newSite(b, false, time.Hour)
	for _, loss := range losses {
		var names, syncs []time.Duration
		for range *trials {
			forNames, forSyncs := s.measureStalls(loss)
			names, syncs = append(names, forNames), append(syncs, forSyncs)
		}
		b.Logf("%s: mkdir %s; write and fsync %s", loss.name, summarize(names), summarize(syncs))
	}
}

func summarize(stalls []time.Duration) string {
	slices.Sort(stalls)
	return fmt.Sprintf("median %.2f s, worst %.2f s", stalls[len(stalls)/2].Seconds(), slices.Max(stalls).Seconds())
}

// measureStalls returns the longest mkdir, and the longest write with fsync, around one loss.
func (s *site) measureStalls(loss kind) (names, syncs time.Duration) {
	dir, file := s.Mounts[0].Path("d"), probe.Hold(s.t, s.Mounts[1].Path("f"))
	defer file.Kill()
	leader := s.servers[s.awaitLeader()]
	stopNames := timeCalls(s.t, func() error { return errors.Join(os.Mkdir(dir, 0o755), os.Remove(dir)) })
	stopSyncs := timeCalls(s.t, func() error { return errors.Join(file.WriteAt("x", 0), file.Sync()) })
	time.Sleep(rand.N(500 * time.Millisecond))
	heal := loss.inflict(s, leader, nil)
	time.Sleep(100 * time.Millisecond)
	names, syncs = stopNames(), stopSyncs()
	heal()
	s.awaitHealth()
	time.Sleep(2 * time.Second) // The old leader catches up.
	return names, syncs
}

// timeCalls repeats a call until stop, which returns the longest time that one took.
func timeCalls(t testing.TB, call func() error) (stop func() time.Duration) {
	var stopped atomic.Bool
	longest := make(chan time.Duration)
	go func() {
		var most time.Duration
		for ; !stopped.Load(); time.Sleep(5 * time.Millisecond) {
			began := time.Now()
			assert.NoError(t, call())
			most = max(most, time.Since(began))
		}
		longest <- most
	}()
	return func() time.Duration {
		stopped.Store(true)
		return <-longest
	}
}
