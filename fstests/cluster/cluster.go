// Package cluster runs real daemons and real mounts for tests.
//
//	func TestMain(m *testing.M) { cluster.Main(m) }
//
//	c := cluster.Start(t, cluster.Config{})
//	a, b := c.Mount(), c.Mount()
//	c.Chunkds[0].Kill()
//
// When the test ends, all processes and mounts go. It fails if a daemon ended
// unasked or logged a race or a panic, and a failed test shows the logs.
// Methods must be called from the test's goroutine.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"

	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/pb"
)

const (
	// Patience is how long a test waits for what should happen soon.
	Patience = 60 * time.Second

	// Ports lie below the ephemeral range, so they are still free at a restart.
	claimPort      = 17399
	firstPort      = 17400
	defaultTimeout = 3 * time.Minute
)

// Config describes a cluster. Its zero value is one master and three chunkds.
type Config struct {
	Masters, Chunkds int
	LeaseTerm        time.Duration // Zero is the masters' default.
	// Timeout ends a test that hangs: all daemons dump their stacks and exit,
	// which frees whoever waits on a mount. The default is three minutes.
	Timeout time.Duration
}

// Cluster is a set of daemons on a loopback address of their own.
type Cluster struct {
	Dir              string // Holds all data, logs and mount points, and has room for the test's files.
	Key              *trust.Key
	KeyFile          string
	Masters, Chunkds []*Process
	Mounts           []*Mount

	t        testing.TB
	host     string
	nextPort int

	mu        sync.Mutex
	processes []*Process
}

// Start returns a running cluster, with all chunkds registered.
func Start(t testing.TB, config Config) *Cluster {
	t.Helper()
	c := New(t, config)
	c.StartServers()
	return c
}

// New prepares a cluster but starts nothing.
func New(t testing.TB, config Config) *Cluster {
	t.Helper()
	Binary(t)
	dir, err := publicTempDir()
	require.NoError(t, err)
	c := &Cluster{Dir: dir, KeyFile: filepath.Join(dir, "key"), t: t, host: claimHost(t), nextPort: firstPort}
	t.Cleanup(c.cleanUp)
	watchdog := time.AfterFunc(cmp.Or(config.Timeout, defaultTimeout), c.abort)
	t.Cleanup(func() { watchdog.Stop() })

	require.NoError(t, trust.GenerateKey(c.KeyFile))
	c.Key, err = trust.LoadKey(c.KeyFile)
	require.NoError(t, err)
	for i := range cmp.Or(config.Masters, 1) {
		c.Masters = append(c.Masters, c.newServer("master", i))
	}
	for _, m := range c.Masters {
		if len(c.Masters) > 1 {
			m.Args = append(m.Args, "--peers", c.MasterList())
		}
		if config.LeaseTerm != 0 {
			m.Args = append(m.Args, "--lease-term", config.LeaseTerm.String())
		}
	}
	for range cmp.Or(config.Chunkds, 3) {
		c.AddChunkd()
	}
	return c
}

// claimHost finds an address in 127/8 that no other cluster uses.
func claimHost(t testing.TB) string {
	var err error
	for range 100 {
		host := fmt.Sprintf("127.%d.%d.%d", 1+rand.IntN(250), rand.IntN(250), 1+rand.IntN(250))
		var claim net.Listener
		if claim, err = net.Listen("tcp", fmt.Sprintf("%s:%d", host, claimPort)); err == nil {
			t.Cleanup(func() { claim.Close() })
			return host
		}
	}
	require.NoError(t, err)
	return ""
}

// FreeAddr returns an address of this cluster's host that nothing else is given.
func (c *Cluster) FreeAddr() string {
	c.nextPort++
	return fmt.Sprintf("%s:%d", c.host, c.nextPort)
}

func (c *Cluster) newServer(kind string, index int) *Process {
	name := fmt.Sprint(kind, index)
	dir, addr, http := filepath.Join(c.Dir, name), c.FreeAddr(), c.FreeAddr()
	p := c.NewProcess(name, kind, "--dir", dir, "--listen", addr, "--http", http)
	p.DataDir, p.Addr, p.HTTP = dir, addr, http
	return p
}

// AddChunkd prepares one more chunkd, but does not start it.
func (c *Cluster) AddChunkd() *Process {
	p := c.newServer("chunkd", len(c.Chunkds))
	c.Chunkds = append(c.Chunkds, p)
	return p
}

// Servers returns the masters and the chunkds.
func (c *Cluster) Servers() []*Process { return slices.Concat(c.Masters, c.Chunkds) }

// StartServers starts the servers that are not running, and waits until all chunkds are live.
func (c *Cluster) StartServers() {
	c.t.Helper()
	for _, p := range c.Servers() {
		if !p.Running() {
			p.Start()
		}
	}
	c.AwaitStatus("all chunkds are live", func(s *pb.ClusterStatus) bool { return int(s.LiveChunkds) == len(c.Chunkds) })
}

// KillAll kills every process at once, mounts included.
func (c *Cluster) KillAll() {
	processes := c.allProcesses()
	for _, p := range processes {
		p.end(unix.SIGKILL)
	}
	for _, p := range processes {
		p.Kill()
	}
}

// MasterAddrs returns the masters' addresses.
func (c *Cluster) MasterAddrs() (addrs []string) {
	for _, m := range c.Masters {
		addrs = append(addrs, m.Addr)
	}
	return addrs
}

// MasterList is MasterAddrs as the command line wants it.
func (c *Cluster) MasterList() string { return strings.Join(c.MasterAddrs(), ",") }

// Status asks the leader, and waits for one if need be.
func (c *Cluster) Status() (status *pb.ClusterStatus) {
	c.t.Helper()
	pool := masters.New(c.Key, c.MasterAddrs())
	defer pool.Close()
	ctx, cancel := context.WithTimeout(c.t.Context(), Patience)
	defer cancel()
	require.NoError(c.t, pool.Do(ctx, func(ctx context.Context, conn *grpc.ClientConn) (err error) {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		status, err = pb.NewAdminClient(conn).Status(ctx, &pb.StatusRequest{})
		return err
	}))
	return status
}

// Leader returns the master that leads.
func (c *Cluster) Leader() *Process {
	c.t.Helper()
	leader := c.Status().Leader
	i := slices.Index(c.MasterAddrs(), leader)
	require.NotEqual(c.t, -1, i, "unknown leader %q", leader)
	return c.Masters[i]
}

// AwaitStatus waits until the cluster's status meets a condition.
func (c *Cluster) AwaitStatus(what string, condition func(*pb.ClusterStatus) bool) {
	c.t.Helper()
	c.Await(what, func() bool { return condition(c.Status()) })
}

// Await polls until condition holds. It gives up early if a daemon has crashed.
func (c *Cluster) Await(what string, condition func() bool) {
	c.t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !condition(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) || slices.ContainsFunc(c.allProcesses(), (*Process).crashed) {
			c.t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(pause)
	}
}

func (c *Cluster) allProcesses() []*Process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.processes)
}

func (c *Cluster) abort() {
	c.t.Error("the test hangs; the daemons' stacks are in their logs")
	for _, p := range c.allProcesses() {
		p.end(unix.SIGQUIT)
		p.signal(unix.SIGCONT)
	}
}

func (c *Cluster) cleanUp() {
	for _, p := range c.allProcesses() {
		assert.False(c.t, p.crashed(), "%s ended by itself", p.Name)
	}
	c.KillAll()
	c.killDetached()
	unmounted := c.unmountAll()
	c.checkLogs()
	if unmounted {
		assert.NoError(c.t, os.RemoveAll(c.Dir))
	}
}
