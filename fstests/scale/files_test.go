package scale_test

import (
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
)

const (
	baseFiles    = 100_000
	perDirectory = 10_000
)

var (
	callers = flag.Int("callers", 64, "goroutines that share one client")
	files   = flag.Int("files", 10_000_000, "files on the master, rounded up to a multiple of 10,000")
	walked  = flag.Int("walk", 1_000_000, "how many of those files a mount walks")
	entries = flag.Int("entries", 1_000_000, "entries in the large directory")
)

// BenchmarkCallers measures concurrent callers on a master with 100,000 files.
func BenchmarkCallers(b *testing.B) {
	c := newCluster(b, 1)
	startLoaded(b, c, loadFiles(b, c, baseFiles))
	measureCallers(b, c, baseFiles)
}

// BenchmarkFiles compares a full master with one of 100,000 files, kills and
// restarts it, and walks part of it through a mount.
func BenchmarkFiles(b *testing.B) {
	base := newCluster(b, 1)
	baseFleet := loadFiles(b, base, baseFiles)
	baseUsage := diskUsage(b, base.Masters[0].DataDir)
	startLoaded(b, base, baseFleet)
	baseRates := measureCallers(b, base, baseFiles)
	base.KillAll()

	c, total := newCluster(b, 1), directories(*files)*perDirectory
	var f *fleet
	b.ReportMetric(timed(func() { f = loadFiles(b, c, total) }).Seconds(), "load-s")
	if total > baseFiles { // The difference leaves out the log and the reserve.
		b.ReportMetric(float64(diskUsage(b, c.Masters[0].DataDir)-baseUsage)/float64(total-baseFiles), "disk-bytes/file")
	}
	startLoaded(b, c, f)
	c.Await("the store has compacted what was loaded", func() bool {
		before := processorSeconds(b, c.Masters[0])
		time.Sleep(time.Second)
		return processorSeconds(b, c.Masters[0])-before < 0.1
	})
	for name, rate := range measureCallers(b, c, total) {
		b.ReportMetric(100*rate/baseRates[name], name+"-%-of-base")
	}
	reportMemory(b, c.Masters[0])

	b.ReportMetric(timed(func() {
		c.Masters[0].Restart()
		withClient(b, c, func(cl *client.Client) { require.NoError(b, cl.Mkdir(b.Context(), "restarted", 0o755)) })
	}).Seconds(), "restart-s")
	measureWalk(b, c, directories(min(*walked, total)))
}

func directories(files int) int { return (files + perDirectory - 1) / perDirectory }

func loadFiles(b *testing.B, c *cluster.Cluster, files int) *fleet {
	return load(b, c, copies, func(l *loader) {
		for i := range directories(files) {
			l.addDirectory(dirName(i), perDirectory)
		}
	})
}

func startLoaded(b *testing.B, c *cluster.Cluster, f *fleet) {
	c.Masters[0].Start()
	f.start(b)
	c.Await("the chunkds have reported", f.reported)
}

func measureCallers(b *testing.B, c *cluster.Cluster, files int) map[string]float64 {
	rates := map[string]float64{"lone-stats": statRate(b, c, files), "stats": bulkStatRate(b, c, files), "creates": createRate(b, c)}
	for name, rate := range rates {
		b.ReportMetric(rate, name+"/s")
	}
	return rates
}

// concurrently has every caller take steps until one says that it was the last.
func concurrently(b *testing.B, step func(caller int) (more bool, err error)) time.Duration {
	var group errgroup.Group
	start := time.Now()
	for caller := range *callers {
		group.Go(func() error {
			for {
				if more, err := step(caller); !more || err != nil {
					return err
				}
			}
		})
	}
	require.NoError(b, group.Wait())
	return time.Since(start)
}

// bulkStatRate has each new client stat 100,000 files once, in random order. It
// caches nothing beforehand, but soon fetches listings in place of single names.
func bulkStatRate(b *testing.B, c *cluster.Cluster, files int) float64 {
	rate, _ := statSamples(b, c, files, perDirectory)
	return rate
}

// statRate gives each new client so few names of a directory that it does not
// fetch the listing. One call to the master per stat shows that none was cached.
func statRate(b *testing.B, c *cluster.Cluster, files int) float64 {
	rate, callsPerStat := statSamples(b, c, files, 300)
	b.ReportMetric(callsPerStat, "calls/lone-stat")
	return rate
}

func statSamples(b *testing.B, c *cluster.Cluster, files, namesPerDir int) (rate, callsPerStat float64) {
	const dirsPerClient = 10
	var spent time.Duration
	var stats, calls float64
	for spent < *duration {
		var paths []string
		dirs := rand.Perm(directories(files))
		for _, dir := range dirs[:min(len(dirs), dirsPerClient)] {
			for _, file := range rand.Perm(perDirectory)[:namesPerDir] {
				paths = append(paths, dirName(dir)+"/"+fileName(file))
			}
		}
		withClient(b, c, func(cl *client.Client) {
			var taken atomic.Int64
			spent += concurrently(b, func(int) (bool, error) {
				i := int(taken.Add(1)) - 1
				if i >= len(paths) {
					return false, nil
				}
				_, err := cl.Stat(b.Context(), paths[i])
				return true, err
			})
			stats, calls = stats+float64(len(paths)), calls+float64(cl.Stats().MasterCalls)
		})
	}
	return stats / spent.Seconds(), calls / stats
}

func createRate(b *testing.B, c *cluster.Cluster) (rate float64) {
	withClient(b, c, func(cl *client.Client) {
		for caller := range *callers {
			require.NoError(b, cl.Mkdir(b.Context(), fmt.Sprint("caller", caller), 0o755))
		}
		var creates atomic.Int64
		start := time.Now()
		spent := concurrently(b, func(caller int) (bool, error) {
			err := cl.WriteFile(b.Context(), fmt.Sprint("caller", caller, "/", creates.Add(1)), nil, 0o644)
			return time.Since(start) < *duration, err
		})
		rate = float64(creates.Load()) / spent.Seconds()
	})
	return rate
}

func measureWalk(b *testing.B, c *cluster.Cluster, dirs int) {
	m := c.Mount()
	var bytes int64
	spent := timed(func() {
		for i := range dirs {
			require.NoError(b, filepath.Walk(m.Path(dirName(i)), func(_ string, info fs.FileInfo, err error) error {
				if err == nil && !info.IsDir() {
					bytes += info.Size()
				}
				return err
			}))
		}
	})
	require.EqualValues(b, dirs*perDirectory*fileSize, bytes)
	b.ReportMetric(float64(dirs*perDirectory)/spent.Seconds(), "walk-files/s")
	b.ReportMetric(peakRSS(b, m.Process), "walk-mount-peak-RSS-MiB")
	b.ReportMetric(liveHeap(c.Masters[0]), "walk-master-heap-MiB")
}

// BenchmarkDirectory lists a large directory through a mount. In linear time, its
// second half takes as long as its first.
func BenchmarkDirectory(b *testing.B) {
	c := newCluster(b, 1)
	startLoaded(b, c, load(b, c, copies, func(l *loader) { l.addDirectory("large", *entries) }))
	m := c.Mount()

	start := time.Now()
	dir, err := os.Open(m.Path("large"))
	require.NoError(b, err)
	defer dir.Close()
	list := func(count int) time.Duration {
		names, err := dir.Readdirnames(count)
		require.NoError(b, err)
		require.Equal(b, count, len(names))
		return time.Since(start)
	}
	first, half, all := list(1), list(*entries/2-1), list(*entries-*entries/2)
	_, err = dir.Readdirnames(1)
	require.Equal(b, io.EOF, err)
	b.ReportMetric(milliseconds(first), "first-entry-ms")
	b.ReportMetric(half.Seconds(), "half-s")
	b.ReportMetric(all.Seconds(), "all-s")
	b.ReportMetric(peakRSS(b, m.Process), "mount-peak-RSS-MiB")
}
