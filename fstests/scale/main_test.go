// Package scale_test measures large clusters, with real daemons. Each benchmark
// does its work once, so run them with -benchtime 1x, as `make bench-scale` does.
package scale_test

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
)

const (
	mib = 1 << 20
	// patience ends a benchmark that hangs.
	patience = 30 * time.Minute
)

var duration = flag.Duration("duration", 3*time.Second, "how long each rate is measured")

func TestMain(m *testing.M) { cluster.Main(m) }

// newCluster starts nothing.
func newCluster(b *testing.B, masters int) *cluster.Cluster {
	b.ReportMetric(0, "ns/op") // Hides it.
	return cluster.New(b, cluster.Config{Masters: masters, Timeout: patience})
}

func startCluster(b *testing.B) *cluster.Cluster {
	c := newCluster(b, 1)
	c.StartServers()
	return c
}

// withClient lends a new client, whose caches are empty.
func withClient(b *testing.B, c *cluster.Cluster, use func(*client.Client)) {
	ctx, cancel := context.WithTimeout(b.Context(), cluster.Patience)
	defer cancel()
	cl, err := client.Connect(ctx, client.Config{Masters: c.MasterList(), KeyFile: c.KeyFile, User: &client.User{}})
	require.NoError(b, err)
	use(cl)
	require.NoError(b, cl.Close(b.Context()))
}

func timed(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// number finds the figure that follows a label at the start of a line.
func number(b *testing.B, text []byte, label string) float64 {
	match := regexp.MustCompile(`(?m)^` + label + `\s+(\S+)`).FindSubmatch(text)
	require.NotNil(b, match, label)
	n, err := strconv.ParseFloat(string(match[1]), 64)
	require.NoError(b, err)
	return n
}

// peakRSS is in MiB.
func peakRSS(b *testing.B, p *cluster.Process) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid()))
	require.NoError(b, err)
	return number(b, status, "VmHWM:") / 1024
}

// processorSeconds is the time for which a process has run.
func processorSeconds(b *testing.B, p *cluster.Process) float64 {
	const wholeProcess = 2 // CPUCLOCK_SCHED, as in clock_getcpuclockid(3)
	var spent unix.Timespec
	require.NoError(b, unix.ClockGettime(int32(^p.Pid()<<3|wholeProcess), &spent))
	return time.Duration(spent.Nano()).Seconds()
}

// liveHeap is in MiB.
func liveHeap(p *cluster.Process) float64 { return float64(p.LiveHeap()) / mib }

func reportMemory(b *testing.B, master *cluster.Process) {
	b.ReportMetric(liveHeap(master), "master-heap-MiB")
	b.ReportMetric(peakRSS(b, master), "master-peak-RSS-MiB")
}

// diskUsage counts allocated bytes. Nothing may change the directory meanwhile.
func diskUsage(b *testing.B, dir string) (bytes int64) {
	require.NoError(b, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return err
	}))
	return bytes
}
