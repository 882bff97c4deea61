package scale_test

import (
	"flag"
	"fmt"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/network"
)

var (
	roundTrip  = flag.Duration("round-trip", time.Millisecond, "delay between hosts")
	delaySize  = flag.Int("delay-mib", 512, "MiB to stream between hosts")
	delayFiles = flag.Int("delay-files", 1000, "small files to write between hosts")
)

// BenchmarkDelay has three servers and a client on hosts of their own, and runs the
// same work over the same path with and without a delay.
func BenchmarkDelay(b *testing.B) {
	for _, masters := range []int{1, 3} {
		b.Run(fmt.Sprint("masters=", masters), func(b *testing.B) { measureDelay(b, masters) })
	}
}

func measureDelay(b *testing.B, masters int) {
	n, c := network.New(b, copies+1), newCluster(b, masters)
	// A thread that sleeps to delay a packet must not keep the others from running.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2*len(n.Hosts) + 1))
	startOnHosts(b, c, n.Hosts)
	clientHost := n.Hosts[copies]
	clientHost.Run(b, func() {
		c.Await("all chunkds are live", func() bool {
			return strings.Contains(c.Dfs("status", "--json").Stdout, fmt.Sprint(`"live_chunkds": `, copies))
		})
		first, second := c.Mount(), c.Mount()
		args := []string{
			"--settle", "--only=write-big,read-big,append-fsync,create-empty,write-tree,stat-tree,read-tree,rm-tree",
			fmt.Sprintf("--size=%dMiB", *delaySize), fmt.Sprint("--files=", *delayFiles), fmt.Sprint("--time=", *duration/3),
		}
		b.ReportMetric(milliseconds(ping(b, n.Hosts[0])), "undelayed-round-trip-ms")
		undelayed := runBench(b, c, first, second, args...)
		n.SetDelay(*roundTrip / 2)
		b.ReportMetric(milliseconds(ping(b, n.Hosts[0])), "round-trip-ms")
		for i, r := range runBench(b, c, first, second, args...) {
			b.ReportMetric(r.Rate, r.Workload+"-"+r.Unit)
			b.ReportMetric(100*r.Rate/undelayed[i].Rate, r.Workload+"-%-of-undelayed")
		}
	})
}

// startOnHosts moves the nth master and the nth chunkd to the nth host.
func startOnHosts(b *testing.B, c *cluster.Cluster, hosts []*network.Host) {
	for i, p := range c.Masters {
		p.Addr = hosts[i].Addr + ":7400"
	}
	for i, p := range c.Masters {
		p.Args = []string{"master", "--dir", p.DataDir, "--listen", p.Addr, "--peers", c.MasterList()}
		hosts[i].Run(b, p.Start)
	}
	for i, p := range c.Chunkds {
		p.Addr = hosts[i].Addr + ":7401"
		p.Args = []string{"chunkd", "--dir", p.DataDir, "--listen", p.Addr}
		hosts[i].Run(b, p.Start)
	}
}

// ping returns the median time in which a host refuses a connection.
func ping(b *testing.B, to *network.Host) time.Duration {
	times := make([]time.Duration, 51)
	for i := range times {
		var err error
		times[i] = timed(func() { _, err = net.DialTimeout("tcp", to.Addr+":1", cluster.Patience) })
		require.ErrorContains(b, err, "refused")
	}
	slices.Sort(times)
	return times[len(times)/2]
}
