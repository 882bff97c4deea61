package scale_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
)

var churnTime = flag.Duration("churn", 100*time.Second, "how long files are replaced, for the steady state")

func replicaBytes(chunkds ...*cluster.Process) (total int64) {
	for _, p := range chunkds {
		for _, name := range p.Replicas() {
			if info, err := os.Stat(name); err == nil { // It may have just been deleted.
				total += info.Size()
			}
		}
	}
	return total
}

// BenchmarkReclaim reports how long after a change the disks are back within 1.5
// times the live bytes. The writer stays connected, and so keeps its block open.
func BenchmarkReclaim(b *testing.B) {
	const small, count = 32 << 10, 1000
	big := probe.Noise(0, 128*mib)
	changes := map[string]func(*client.Client) (live int64){
		"deleted": func(cl *client.Client) int64 {
			require.NoError(b, cl.WriteFile(b.Context(), "big", big, 0o644))
			require.NoError(b, cl.Remove(b.Context(), "big"))
			return 0
		},
		"deleted-in-shared": func(cl *client.Client) int64 {
			for i := range count {
				require.NoError(b, cl.WriteFile(b.Context(), fileName(i), big[:small], 0o644))
			}
			for i := range count / 2 {
				require.NoError(b, cl.Remove(b.Context(), fileName(2*i)))
			}
			return count / 2 * small
		},
		"overwritten": func(cl *client.Client) int64 {
			require.NoError(b, cl.WriteFile(b.Context(), "big", big, 0o644))
			f, err := cl.OpenFile(b.Context(), "big", os.O_WRONLY, 0)
			require.NoError(b, err)
			for _, page := range rand.Perm(len(big) / 4096)[:len(big)/4096*3/4] {
				_, err := f.WriteAt(big[:4096], int64(page)*4096)
				require.NoError(b, err)
			}
			require.NoError(b, f.Close())
			return int64(len(big))
		},
	}
	// Each has its own cluster, and all wait at once.
	var pending []func() bool
	for name, change := range changes {
		c := startCluster(b)
		cl, err := client.Connect(b.Context(), client.Config{Masters: c.MasterList(), KeyFile: c.KeyFile})
		require.NoError(b, err)
		defer cl.Close(b.Context())
		live, start, done := change(cl), time.Now(), false
		pending = append(pending, func() bool {
			if !done && replicaBytes(c.Chunkds...) <= live*copies*3/2 {
				done = true
				b.ReportMetric(time.Since(start).Seconds(), name+"-s")
			}
			return done
		})
	}
	for all := false; !all; time.Sleep(100 * time.Millisecond) {
		all = true
		for _, done := range pending {
			all = done() && all
		}
	}
}

// BenchmarkSteadyState replaces random small files, and pages of a large one, and
// reports the disks' bytes over the live ones times the replication. With a fifth of
// the usual timers, it stands for a cluster that replaces all its bytes in ten minutes.
func BenchmarkSteadyState(b *testing.B) {
	const small, count, turnover = 128 << 10, 2048, 2 * time.Minute
	c, data := newCluster(b, 1), probe.Noise(0, count*small)
	c.Masters[0].Args = append(c.Masters[0].Args, "--lease-term", "2s")
	c.StartServers()
	ratio := func() float64 { return float64(replicaBytes(c.Chunkds...)) / float64(2*len(data)*copies) }
	withClient(b, c, func(cl *client.Client) {
		replace := func(i int) { require.NoError(b, cl.WriteFile(b.Context(), fmt.Sprint(i), data[:small], 0o644)) }
		for i := range count {
			replace(i)
		}
		f, err := cl.Create(b.Context(), "large")
		require.NoError(b, err)
		_, err = f.Write(data)
		require.NoError(b, err)
		var peak, sum, samples float64
		for start, step := time.Now(), 0; time.Since(start) < *churnTime; step++ {
			replace(rand.IntN(count))
			_, err := f.WriteAt(data[:small], rand.Int64N(count)*small)
			require.NoError(b, err)
			time.Sleep(time.Until(start.Add(turnover / count * time.Duration(step))))
			if now := ratio(); time.Since(start) > *churnTime/3 {
				peak, sum, samples = max(peak, now), sum+now, samples+1
			}
		}
		require.NoError(b, f.Close())
		b.ReportMetric(peak, "peak-ratio")
		b.ReportMetric(sum/samples, "mean-ratio")
	})
}
