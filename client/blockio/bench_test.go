package blockio

import (
	"math/rand/v2"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// reportCPU reports the processor time of the client and the three nodes
// together, which a busy machine distorts less than the elapsed time.
func reportCPU(b *testing.B) func() {
	used := func() time.Duration {
		var u syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &u))
		return time.Duration(u.Utime.Nano() + u.Stime.Nano())
	}
	b.ReportAllocs()
	b.ResetTimer()
	start := used()
	return func() { b.ReportMetric(float64((used()-start).Microseconds())/float64(b.N), "cpu-µs/op") }
}

func overBothTransports(b *testing.B, run func(*testing.B, *cluster)) {
	b.Run("clear", func(b *testing.B) { run(b, newCluster(b, 3, false, Config{})) })
	b.Run("tls through proxies", func(b *testing.B) { run(b, newCluster(b, 3, true, Config{})) })
}

func mustStore(b *testing.B, p *Piece) {
	if _, err := p.Result(); err != nil {
		b.Fatal(err)
	}
	p.Release()
}

func BenchmarkStreamWrite(b *testing.B) {
	overBothTransports(b, func(b *testing.B, c *cluster) {
		w, data := c.io.NewWriter(3, 64*mib), noise(0, mib)
		var outstanding []*Piece
		b.SetBytes(mib)
		defer reportCPU(b)()
		for i := range b.N {
			if outstanding = append(outstanding, w.Append(data, i == b.N-1)); len(outstanding) > 16 {
				mustStore(b, outstanding[0])
				outstanding = outstanding[1:]
			}
		}
		for _, p := range outstanding {
			mustStore(b, p)
		}
	})
}

func benchmarkAppend(b *testing.B, sync bool) {
	w, data := newCluster(b, 3, false, Config{}).io.NewWriter(3, 64*mib), noise(0, 4*kib)
	mustStore(b, w.Append(data, sync))
	defer reportCPU(b)()
	for range b.N {
		mustStore(b, w.Append(data, sync))
	}
}

func BenchmarkSmallAppend(b *testing.B)       { benchmarkAppend(b, false) }
func BenchmarkSmallSyncedAppend(b *testing.B) { benchmarkAppend(b, true) }

func BenchmarkStreamRead(b *testing.B) {
	overBothTransports(b, func(b *testing.B, c *cluster) {
		c.write(64, mib, 64*mib)
		var next atomic.Uint64
		b.SetBytes(mib)
		b.SetParallelism(2)
		defer reportCPU(b)()
		b.RunParallel(func(pb *testing.PB) {
			for buf := make([]byte, mib); pb.Next(); {
				if err := c.io.Read(b.Context(), []Range{{Block: 1, Offset: next.Add(1) % 64 * mib, Buf: buf}}); err != nil {
					b.Error(err)
				}
			}
		})
	})
}

func benchmarkRandomRead(b *testing.B, count, size int) {
	c := newCluster(b, 3, false, Config{})
	c.write(32, mib, 64*mib)
	ranges := make([]Range, count)
	for i := range ranges {
		ranges[i] = Range{Block: 1, Buf: make([]byte, size)}
	}
	b.SetBytes(int64(count * size))
	defer reportCPU(b)()
	for range b.N {
		for i := range ranges {
			ranges[i].Offset = rand.Uint64N(31*mib/4096) * 4096
		}
		if err := c.io.Read(b.Context(), ranges); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkRandomRead(b *testing.B)    { benchmarkRandomRead(b, 1, 4*kib) }
func BenchmarkScatteredRead(b *testing.B) { benchmarkRandomRead(b, 40, mib/40) }
