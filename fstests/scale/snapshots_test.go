package scale_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
)

const snapshotCount = 10

var snapshotFiles = flag.Int("snapshot-files", 1_000_000, "files in the snapshots, at least 20,000")

// BenchmarkSnapshots times the command on a master with a million files, what ten
// snapshots cost the removal of files that they hold, and their deletion.
func BenchmarkSnapshots(b *testing.B) {
	c := newCluster(b, 1)
	startLoaded(b, c, loadFiles(b, c, *snapshotFiles))
	b.ReportMetric(removeRate(b, c, 0), "removes/s-before")
	var times []time.Duration
	for i := range snapshotCount {
		times = append(times, timed(func() { require.Zero(b, c.Dfs("snapshot", "create", fmt.Sprint(i))) }))
	}
	slices.Sort(times)
	b.ReportMetric(milliseconds(times[snapshotCount/2]), "create-median-ms")
	b.ReportMetric(milliseconds(times[snapshotCount-1]), "create-slowest-ms")
	b.ReportMetric(removeRate(b, c, 1), "removes/s-with")

	b.ReportMetric(timed(func() {
		for i := range snapshotCount {
			require.Zero(b, c.Dfs("snapshot", "delete", fmt.Sprint(i)))
		}
		c.Await("they are cleared", func() bool { return c.Dfs("snapshot", "list", "--all", "--json").Stdout == "[]\n" })
	}).Seconds(), "delete-s")
}

// removeRate has one caller empty a directory.
func removeRate(b *testing.B, c *cluster.Cluster, dir int) (rate float64) {
	withClient(b, c, func(cl *client.Client) {
		rate = perDirectory / timed(func() { require.NoError(b, cl.RemoveAll(b.Context(), dirName(dir))) }).Seconds()
	})
	return rate
}
