package scale_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/proto/pb"
)

var repairSize = flag.Int("repair-mib", 1024, "MiB on the four chunkds of which one dies")

// loadForRepair returns a cluster of four chunkds, which holds "file".
func loadForRepair(b *testing.B, masterArgs ...string) *cluster.Cluster {
	c := newCluster(b, 1)
	c.AddChunkd()
	c.Masters[0].Args = append(c.Masters[0].Args, masterArgs...)
	c.StartServers()
	withClient(b, c, func(cl *client.Client) {
		f, err := cl.Create(b.Context(), "file")
		require.NoError(b, err)
		_, err = io.CopyN(f, rand.NewChaCha8([32]byte{}), int64(*repairSize)*mib)
		require.NoError(b, err)
		require.NoError(b, f.Sync())
		require.NoError(b, f.Close())
	})
	return c
}

// awaitStatus polls seldom, so that it hardly disturbs.
func awaitStatus(c *cluster.Cluster, condition func(*pb.ClusterStatus) bool) {
	for !condition(c.Status()) {
		time.Sleep(100 * time.Millisecond)
	}
}

func repairing(s *pb.ClusterStatus) bool { return s.UnderReplicatedBlocks > 0 }
func repaired(s *pb.ClusterStatus) bool  { return s.UnderReplicatedBlocks == 0 }

func fullest(c *cluster.Cluster) *cluster.Process {
	return slices.MaxFunc(c.Chunkds, func(p, q *cluster.Process) int { return len(p.Replicas()) - len(q.Replicas()) })
}

// BenchmarkRepair freezes a chunkd of an idle cluster. The times count from then.
func BenchmarkRepair(b *testing.B) {
	c := loadForRepair(b)
	victim := fullest(c)
	victim.Freeze()
	start, lost := time.Now(), float64(replicaBytes(victim))/mib
	awaitStatus(c, func(s *pb.ClusterStatus) bool { return s.DeadChunkds > 0 })
	b.ReportMetric(time.Since(start).Seconds(), "avoided-s")
	awaitStatus(c, repairing)
	b.ReportMetric(time.Since(start).Seconds(), "repair-starts-s")
	b.ReportMetric(lost/timed(func() { awaitStatus(c, repaired) }).Seconds(), "repair-MiB/s")
	b.ReportMetric(time.Since(start).Seconds(), "repaired-s")
	b.ReportMetric(lost, "lost-MiB")
}

// BenchmarkSpeedDuringRepair compares a mount's speed while a dead chunkd's blocks
// are copied with its speed just before.
func BenchmarkSpeedDuringRepair(b *testing.B) {
	data := probe.Noise(0, mib)
	for name, w := range map[string]struct {
		file  string
		flags int
		step  func(f *os.File, i int64) (int, error)
	}{
		"write":         {"new", os.O_CREATE | os.O_WRONLY, func(f *os.File, _ int64) (int, error) { return f.Write(data) }},
		"synced-append": {"new", os.O_CREATE | os.O_WRONLY | os.O_SYNC, func(f *os.File, _ int64) (int, error) { return f.Write(data[:4096]) }},
		"read":          {"file", os.O_RDONLY | syscall.O_DIRECT, func(f *os.File, i int64) (int, error) { return f.ReadAt(data, i%int64(*repairSize)*mib) }},
	} {
		b.Run(name, func(b *testing.B) {
			c := loadForRepair(b, "--repair-after", "4s")
			f := probe.Open(b, c.Mount().Path(w.file), w.flags)
			fullest(c).Kill()
			ctx, stop := context.WithCancel(b.Context())
			var steps atomic.Int64
			var worker errgroup.Group
			worker.Go(func() (err error) {
				for ; err == nil && ctx.Err() == nil; steps.Add(1) {
					_, err = w.step(f, steps.Load())
				}
				return err
			})
			rateUntil := func(condition func(*pb.ClusterStatus) bool) float64 {
				before, spent := steps.Load(), timed(func() { awaitStatus(c, condition) })
				return float64(steps.Load()-before) / spent.Seconds()
			}
			time.Sleep(time.Second) // The mount finds out what is dead.
			before, start := rateUntil(repairing), time.Now()
			during := rateUntil(repaired)
			b.ReportMetric(time.Since(start).Seconds(), "repair-s")
			stop()
			require.NoError(b, worker.Wait())
			b.ReportMetric(before, "before-steps/s")
			b.ReportMetric(during/before, "ratio")
		})
	}
}

// BenchmarkStatBesideChores reports how long a stat that asks the master takes
// during a backup, and while 200,000 files are deleted and freed.
func BenchmarkStatBesideChores(b *testing.B) {
	const doomed, probes = 200_000, 100_000
	c := newCluster(b, 1)
	startLoaded(b, c, load(b, c, copies, func(l *loader) {
		l.addDirectory("doomed", doomed)
		l.addDirectory("probes", probes)
	}))
	beside := func(name string, chore func()) {
		withClient(b, c, func(cl *client.Client) {
			ctx, stop := context.WithCancel(b.Context())
			var waits []time.Duration
			var prober errgroup.Group
			prober.Go(func() (err error) {
				for i := 0; i < probes && err == nil && ctx.Err() == nil; i++ {
					waits = append(waits, timed(func() { _, err = cl.Stat(b.Context(), fmt.Sprint("probes/", fileName(i))) }))
					time.Sleep(time.Millisecond)
				}
				return err
			})
			b.ReportMetric(timed(chore).Seconds(), name+"-s")
			stop()
			require.NoError(b, prober.Wait())
			slices.Sort(waits)
			b.ReportMetric(milliseconds(waits[len(waits)*99/100]), name+"-p99-ms")
			b.ReportMetric(milliseconds(waits[len(waits)-1]), name+"-max-ms")
		})
	}
	beside("backup", func() { c.Shell("dfs backup meta") })
	beside("delete", func() {
		withClient(b, c, func(cl *client.Client) { require.NoError(b, cl.RemoveAll(b.Context(), "doomed")) })
		time.Sleep(7 * time.Second) // Inodes are freed after five.
	})
}
