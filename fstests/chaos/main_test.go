// Package chaos_test breaks a cluster on several hosts while clients work, and checks
// that every promise holds.
package chaos_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/dfs/dfs/fstests/chaos/workload"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/network"
	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/proto/pb"
)

func TestMain(m *testing.M) { workload.Main(m) }

const (
	masters = 3
	servers = 4
	clients = 3
)

// machine is a host with a chunkd and perhaps a master on one disk, or with a mount.
type machine struct {
	*network.Host
	name      string
	processes []*cluster.Process
	disk      *cluster.Disk
}

// site is a cluster in which each machine has a network namespace.
type site struct {
	*cluster.Cluster
	t                testing.TB
	net              *network.Network
	servers, clients []*machine
	// office is where the operator sits. Its mount does no work.
	office  *network.Host
	auditor *cluster.Mount
	work    *workload.Driver
}

// hasty timers let short faults make clients lapse, and start repair and scrubbing.
const (
	hastyLeaseTerm   = "2s"
	hastyRepairAfter = "3s"
	hastyScrubPeriod = "10s"
)

func newSite(t testing.TB, hasty bool, timeout time.Duration) *site {
	probe.NeedRoot(t)
	n := network.New(t, servers+clients+1)
	c := cluster.New(t, cluster.Config{Masters: masters, Chunkds: servers, Timeout: timeout})
	if hasty {
		hurry(c)
	}
	s := &site{Cluster: c, t: t, net: n, office: n.Hosts[servers+clients], work: workload.NewDriver(t)}
	for i, host := range n.Hosts[:servers] {
		m := &machine{Host: host, name: fmt.Sprint("server", i), processes: []*cluster.Process{c.Chunkds[i]}}
		if i < masters {
			m.processes = append(m.processes, c.Masters[i])
		}
		for _, p := range m.processes {
			s.move(p, host)
		}
		m.disk = c.NewDisk(m.name, m.processes...)
		s.servers = append(s.servers, m)
	}
	for _, host := range n.Hosts[servers:][:clients] {
		m := c.NewMount("/", "connect_timeout=1h")
		s.clients = append(s.clients, &machine{Host: host, name: m.Name, processes: []*cluster.Process{m.Process}})
	}
	s.auditor = c.NewMount("/")
	s.startAll()
	s.awaitHealth()
	return s
}

func hurry(c *cluster.Cluster) {
	for _, p := range c.Masters {
		p.Args = append(p.Args, "--lease-term", hastyLeaseTerm, "--repair-after", hastyRepairAfter)
	}
	for _, p := range c.Chunkds {
		p.Args = append(p.Args, "--scrub-period", hastyScrubPeriod)
	}
}

// move gives a server an address on host, and tells the masters.
func (s *site) move(p *cluster.Process, host *network.Host) {
	_, port, _ := net.SplitHostPort(p.Addr)
	old := p.Addr
	p.Addr = net.JoinHostPort(host.Addr, port)
	for _, server := range s.Servers() {
		for i, arg := range server.Args {
			server.Args[i] = strings.ReplaceAll(arg, old, p.Addr)
		}
	}
}

func (s *site) machines() []*machine { return slices.Concat(s.servers, s.clients) }

// start starts what is not running on a machine, and waits for no other machine.
func (s *site) start(m *machine) {
	for _, p := range m.processes {
		if !p.Running() {
			m.Run(s.t, p.Start)
		}
	}
}

func (s *site) startAll() {
	for _, m := range s.machines() {
		s.start(m)
	}
}

func (s *site) dfs(args ...string) (result cluster.Result) {
	s.office.Run(s.t, func() { result = s.Dfs(args...) })
	return result
}

// ask returns a master's status if it leads and answers soon.
func (s *site) ask(master *cluster.Process) *pb.ClusterStatus {
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Second)
	defer cancel()
	conn, err := s.Key.NewClient(master.Addr, grpc.WithContextDialer(func(ctx context.Context, addr string) (conn net.Conn, err error) {
		s.office.Run(s.t, func() { conn, err = new(net.Dialer).DialContext(ctx, "tcp", addr) })
		return conn, err
	}))
	require.NoError(s.t, err)
	defer conn.Close()
	status, _ := pb.NewAdminClient(conn).Status(ctx, &pb.StatusRequest{})
	return status
}

// leader returns the index of a master that says that it leads, or -1.
func (s *site) leader() int {
	answers := make(chan int, masters)
	for i, master := range s.Masters {
		go func() {
			if s.ask(master) == nil {
				i = -1
			}
			answers <- i
		}()
	}
	for range masters {
		if i := <-answers; i >= 0 {
			return i
		}
	}
	return -1
}

func (s *site) awaitLeader() (leader int) {
	s.Await("a master leads", func() bool {
		leader = s.leader()
		return leader >= 0
	})
	return leader
}

// awaitHealth waits until all chunkds are live and all mounts serve.
func (s *site) awaitHealth() {
	s.Await("all chunkds are live", func() bool { return s.ask(s.Masters[s.awaitLeader()]).GetLiveChunkds() == servers })
	for _, m := range s.Mounts[:clients] {
		s.Await(m.Name+" serves", func() bool {
			_, err := os.ReadDir(m.Dir)
			return err == nil && len(s.MountsUnder(m.Dir)) > 0
		})
	}
}

// startWork has the mounts work in a new directory.
func startWork(t testing.TB, work *workload.Driver, mounts []*cluster.Mount, dir string, seed uint64) {
	require.NoError(t, os.Mkdir(mounts[0].Path(dir), 0o755))
	plan := workload.Plan{Seed: seed, MaxPause: 80 * time.Millisecond}
	if probe.Soak {
		plan.MaxPause >>= seed % 4
	}
	for _, m := range mounts {
		plan.Dirs = append(plan.Dirs, m.Path(dir))
	}
	work.Start(plan)
}

// awaitSteps waits until every worker has got further.
func awaitSteps(c *cluster.Cluster, work *workload.Driver) {
	before := work.Progress().Steps
	c.Await("every worker gets on", func() bool {
		return len(work.Progress().Wrong) > 0 || everyWorkerGotOn(before, work.Progress().Steps)
	})
}

func everyWorkerGotOn(before, now []int) bool {
	for i := range now {
		if now[i] < before[i]+2 { // The first may have been nearly done.
			return false
		}
	}
	return true
}

func stopWork(c *cluster.Cluster, work *workload.Driver) workload.Progress {
	work.Stop()
	c.Await("the workers have ended", func() bool { return work.Progress().Running == 0 })
	return work.Progress()
}
