package scale_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
)

const snapshotCount = 10

var snapshotFiles = flag.Int("snapshot-files", 1_000_000, "files in the snapshots")

// BenchmarkSnapshots times the command on a master with a million files, and the
// deletion of snapshots that hold 10,000 removed ones.
func BenchmarkSnapshots(b *testing.B) {
	c := newCluster(b, 1)
	startLoaded(b, c, loadFiles(b, c, *snapshotFiles))
	var times []time.Duration
	for i := range snapshotCount {
		times = append(times, timed(func() { require.Zero(b, c.Dfs("snapshot", "create", fmt.Sprint(i))) }))
	}
	slices.Sort(times)
	b.ReportMetric(milliseconds(times[snapshotCount/2]), "create-median-ms")
	b.ReportMetric(milliseconds(times[snapshotCount-1]), "create-slowest-ms")
	withClient(b, c, func(cl *client.Client) { require.NoError(b, cl.RemoveAll(b.Context(), dirName(0))) })

	b.ReportMetric(timed(func() {
		for i := range snapshotCount {
			require.Zero(b, c.Dfs("snapshot", "delete", fmt.Sprint(i)))
		}
		c.Await("they are cleared", func() bool { return c.Dfs("snapshot", "list", "--all", "--json").Stdout == "[]\n" })
	}).Seconds(), "delete-s")
}

// BenchmarkCostOfSnapshots has two clusters take turns at the same work through a
// mount. One has ten snapshots or more, the newest of which holds the old files.
func BenchmarkCostOfSnapshots(b *testing.B) {
	const rounds = 7
	plain, kept := startCluster(b), startCluster(b)
	mounts := map[*cluster.Cluster]*cluster.Mount{plain: plain.Mount(), kept: kept.Mount()}
	for i := range snapshotCount - 1 {
		require.Zero(b, kept.Dfs("snapshot", "create", fmt.Sprint(i)))
	}
	shares := map[string][]float64{}
	for round := range rounds {
		dir := fmt.Sprint("round", round)
		for _, m := range mounts {
			writeTree(b, m.Path(dir, "old"))
			require.NoError(b, os.WriteFile(m.Path(dir, "big"), make([]byte, 16*mib), 0o644))
		}
		require.Zero(b, kept.Dfs("snapshot", "create", dir))
		for _, w := range costWorkloads {
			times := map[*cluster.Cluster]float64{}
			for c, m := range mounts { // in any order
				times[c] = timed(func() { w.work(b, m.Path(dir)) }).Seconds()
			}
			shares[w.name] = append(shares[w.name], 100*times[plain]/times[kept])
		}
	}
	for name, list := range shares {
		b.ReportMetric(slices.Sorted(slices.Values(list))[rounds/2], name+"-%")
	}
}

var costWorkloads = []struct {
	name string
	work func(b *testing.B, dir string)
}{
	{"write-new", func(b *testing.B, dir string) { writeTree(b, dir+"/new") }},
	{"remove-new", func(b *testing.B, dir string) { require.NoError(b, os.RemoveAll(dir+"/new")) }},
	{"remove-old", func(b *testing.B, dir string) { require.NoError(b, os.RemoveAll(dir+"/old")) }},
	{"sync-old", func(b *testing.B, dir string) { overwrite(b, dir+"/big", 100, 1) }},
	{"overwrite-old", func(b *testing.B, dir string) { overwrite(b, dir+"/big", 1, 2000) }},
}

func writeTree(b *testing.B, dir string) {
	require.NoError(b, os.MkdirAll(dir, 0o755))
	for i := range 1000 {
		require.NoError(b, os.WriteFile(filepath.Join(dir, fileName(i)), make([]byte, 4096), 0o644))
	}
}

// overwrite writes so many random pages before each sync.
func overwrite(b *testing.B, path string, syncs, pages int) {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(b, err)
	page := make([]byte, 4096)
	for range syncs {
		for range pages {
			_, err := f.WriteAt(page, rand.Int64N(16*mib/4096)*4096)
			require.NoError(b, err)
		}
		require.NoError(b, f.Sync())
	}
	require.NoError(b, f.Close())
}
