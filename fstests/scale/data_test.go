package scale_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/tools/bench"
)

var (
	extents    = flag.Int("extents", 1_000_000, "extents in the fragmented file")
	copySize   = flag.Int("copy-mib", 10<<10, "MiB to copy; the disk needs room for three times as much")
	frozenSize = flag.Int("frozen-mib", 256, "MiB to read past frozen replicas")
)

// BenchmarkExtents opens a sparse file of 1 TiB and a fragmented one through a new
// mount, and reads the last bytes of each.
func BenchmarkExtents(b *testing.B) {
	const stride = 4 << 10
	c, piece := startCluster(b), bytes.Repeat([]byte("dfs!"), 128)
	write := func(cl *client.Client, name string, first int64, pieces int) {
		f, err := cl.Create(b.Context(), name)
		require.NoError(b, err)
		for i := range int64(pieces) {
			_, err := f.WriteAt(piece, first+i*stride)
			require.NoError(b, err)
		}
		require.NoError(b, f.Close())
	}
	withClient(b, c, func(cl *client.Client) {
		write(cl, "sparse", 1<<40-int64(len(piece)), 1)
		b.ReportMetric(timed(func() { write(cl, "fragmented", 0, *extents) }).Seconds(), "load-s")
	})
	m := c.Mount()
	for _, name := range []string{"sparse", "fragmented"} {
		start, got := time.Now(), make([]byte, len(piece))
		f, err := os.Open(m.Path(name))
		require.NoError(b, err)
		b.ReportMetric(milliseconds(time.Since(start)), name+"-open-ms")
		info, err := f.Stat()
		require.NoError(b, err)
		_, err = f.ReadAt(got, info.Size()-int64(len(got)))
		require.NoError(b, err)
		b.ReportMetric(milliseconds(time.Since(start)), name+"-read-ms")
		require.Equal(b, piece, got)
		require.NoError(b, f.Close())
	}
}

// runBench returns the results of `dfs bench` on two mounts.
func runBench(b *testing.B, c *cluster.Cluster, first, second *cluster.Mount, args ...string) []bench.Result {
	result := c.Dfs(append([]string{"bench", "--json", first.Dir, "--second", second.Dir}, args...)...)
	require.Zero(b, result.Code, result.Stderr)
	var report bench.Report
	require.NoError(b, json.Unmarshal([]byte(result.Stdout), &report))
	return report.Results
}

// BenchmarkCopy reports every daemon's peak memory after a large file has gone in
// through one mount and out through another.
func BenchmarkCopy(b *testing.B) {
	c := startCluster(b)
	writer, reader := c.Mount(), c.Mount()
	for _, r := range runBench(b, c, writer, reader, "--only=write-big,read-big", fmt.Sprintf("--size=%dMiB", *copySize)) {
		b.ReportMetric(r.Rate, r.Workload+"-"+r.Unit)
	}
	for _, p := range append(c.Servers(), writer.Process, reader.Process) {
		b.ReportMetric(peakRSS(b, p), p.Name+"-peak-RSS-MiB")
	}
}

// BenchmarkFrozen reports the most that any two frozen chunkds of three add to
// reading a file through a new mount.
func BenchmarkFrozen(b *testing.B) {
	c, data := startCluster(b), make([]byte, *frozenSize*mib)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // It never fails.
	withClient(b, c, func(cl *client.Client) { require.NoError(b, cl.WriteFile(b.Context(), "file", data, 0o644)) })
	got := make([]byte, len(data))
	read := func(frozen ...*cluster.Process) time.Duration {
		c.AwaitStatus("all chunkds are live", func(s *pb.ClusterStatus) bool {
			return !slices.ContainsFunc(s.Nodes, func(n *pb.NodeStatus) bool { return n.Health != pb.NodeStatus_LIVE })
		})
		m := c.Mount()
		defer m.Unmount()
		clear(got)
		for _, p := range frozen {
			p.Freeze()
			defer p.Thaw()
		}
		spent := timed(func() {
			f, err := os.Open(m.Path("file"))
			require.NoError(b, err)
			defer f.Close()
			_, err = io.ReadFull(f, got)
			require.NoError(b, err)
		})
		require.True(b, bytes.Equal(data, got), "wrong bytes")
		return spent
	}
	healthy, worst := min(read(), read()), time.Duration(0)
	for i, p := range c.Chunkds {
		worst = max(worst, read(p, c.Chunkds[(i+1)%len(c.Chunkds)]))
	}
	b.ReportMetric(healthy.Seconds(), "healthy-s")
	b.ReportMetric((worst - healthy).Seconds(), "added-s")
}
