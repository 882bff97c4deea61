package files_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/tools/bench"
)

var (
	largeMiB = flag.Int("mib", 512, "the size of the large file")
	rounds   = flag.Int("rounds", 5, "the rounds that medians are taken over")
)

type race struct {
	*testing.B
	cluster *cluster.Cluster
	// Reads go through the mount that did not write, so that its caches are as cold as a command's.
	writing, reading *cluster.Mount
}

// BenchmarkCommands reports how many times faster put and get are than cp -r through a mount.
func BenchmarkCommands(b *testing.B) {
	c := cluster.Start(b, cluster.Config{Timeout: time.Hour})
	writing, reading := c.Mount(), c.Mount()
	large := filepath.Join(c.Dir, "large")
	probe.Put(b, large, probe.Noise(1, *largeMiB<<20))
	tree := filepath.Join(strings.TrimSpace(c.Shell("go env GOROOT")), "src", "cmd")
	c.Shell(`tar -c -C "$1" . | wc -c`, tree) // into the page cache
	b.Run("large", func(b *testing.B) { race{b, c, writing, reading}.run(large, int64(*largeMiB)<<20) })
	b.Run("tree", func(b *testing.B) { race{b, c, writing, reading}.run(tree, 128<<20) })
	b.Run("trivial", func(b *testing.B) {
		var times []time.Duration
		for range 21 {
			times = append(times, race{B: b, cluster: c}.time(c.Command(cluster.Binary(b), "ls", "/")))
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(milliseconds(median(times)), "ms/ls")
	})
}

// run lets the two take turns at going first.
func (r race) run(source string, size int64) {
	times := map[string][]time.Duration{}
	step := func(what string, program string, args ...string) {
		require.NoError(r, bench.Settle(6*size)) // twice what the copies take, since freed pages are not reused in order
		cmd := r.cluster.Command(program, args...)
		cmd.Env = append(cmd.Env, "XDG_CACHE_HOME="+r.cluster.Dir)
		times[what] = append(times[what], r.time(cmd))
	}
	for round := range *rounds {
		name, back := fmt.Sprint(filepath.Base(source), round), filepath.Join(r.cluster.Dir, "back")
		for turn := range 2 {
			if (round+turn)%2 == 0 {
				step("put", cluster.Binary(r), "put", "-r", source, "/put-"+name)
				step("get", cluster.Binary(r), "get", "-r", "/put-"+name, back+"-get-"+name)
			} else {
				step("cp-in", "cp", "-r", source, r.writing.Path("cp-"+name))
				step("cp-out", "cp", "-r", r.reading.Path("cp-"+name), back+"-cp-"+name)
			}
		}
		r.cluster.Shell(`diff -r "$1" "$2"`, source, back+"-get-"+name)
		// Or later rounds would measure the kernel's search for memory.
		r.cluster.Shell(`rm -r "$@"`, back+"-get-"+name, back+"-cp-"+name, r.writing.Path("put-"+name), r.writing.Path("cp-"+name))
	}
	r.ReportMetric(0, "ns/op")
	for what, list := range times {
		r.ReportMetric(milliseconds(median(list)), "ms/"+what)
	}
	r.ReportMetric(median(times["cp-in"]).Seconds()/median(times["put"]).Seconds(), "put-ratio")
	r.ReportMetric(median(times["cp-out"]).Seconds()/median(times["get"]).Seconds(), "get-ratio")
}

func (r race) time(cmd *exec.Cmd) time.Duration {
	cmd.Stderr = os.Stderr
	start := time.Now()
	require.NoError(r, cmd.Run())
	return time.Since(start)
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
