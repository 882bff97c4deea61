package upkeep_test

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/proto/pb"
)

// prepare starts nothing. It shortens the lease term, and with it the time that
// compaction leaves data alone.
func prepare(t *testing.T, config cluster.Config) *site {
	t.Parallel()
	config.LeaseTerm = 2 * time.Second
	if probe.Soak {
		config.Timeout = 20 * time.Minute
	}
	return &site{cluster.New(t, config), t, map[string][]byte{}}
}

func start(t *testing.T, config cluster.Config) *site {
	s := prepare(t, config)
	s.StartServers()
	return s
}

// startWithSpare has four chunkds, and soon repairs around one that is silent.
func startWithSpare(t *testing.T) *site {
	s := prepare(t, cluster.Config{Chunkds: 4})
	addArgs(s.Masters, "--repair-after", "3s")
	s.StartServers()
	return s
}

// sized picks the figure for an ordinary run, or for one with the soak tag.
func sized[T any](short, full T) T {
	if probe.Soak {
		return full
	}
	return short
}

// addArgs takes effect at the next start. A later flag overrides an earlier one.
func addArgs(servers []*cluster.Process, args ...string) {
	for _, p := range servers {
		p.Args = append(p.Args, args...)
	}
}

// limitDisks gives servers that have never run a small disk each.
func (s *site) limitDisks(size int, servers ...*cluster.Process) {
	probe.NeedRoot(s.t)
	for _, p := range servers {
		require.NoError(s.t, unix.Mount("tmpfs", s.Mkdir(p.Name), "tmpfs", 0, "size="+strconv.Itoa(size)))
	}
}

// putApart gives each file a block of its own, too large to be merged.
func (s *site) putApart(names ...string) {
	for _, name := range names {
		s.put(mib+4*kib, name)
	}
}

func (s *site) holders(name string) []*cluster.Process {
	return slices.DeleteFunc(slices.Clone(s.Chunkds), func(p *cluster.Process) bool { return !p.Holds(s.files[name][:64]) })
}

func (s *site) node(p *cluster.Process) *pb.NodeStatus {
	nodes := s.Status().Nodes
	i := slices.IndexFunc(nodes, func(n *pb.NodeStatus) bool { return n.Address == p.Addr })
	require.NotEqual(s.t, -1, i, "%s is not listed", p.Name)
	return nodes[i]
}

// awaitReports is for a new leader, which counts chunkds as live before it hears from
// them. Each must have a replica.
func (s *site) awaitReports() {
	s.t.Helper()
	s.AwaitStatus("all have registered again", func(status *pb.ClusterStatus) bool {
		return !slices.ContainsFunc(status.Nodes, func(n *pb.NodeStatus) bool { return n.Replicas == 0 })
	})
}

// awaitHealth waits until every byte of every replica is in order.
func (s *site) awaitHealth() {
	s.t.Helper()
	s.Await("fsck is clean", func() bool {
		time.Sleep(200 * time.Millisecond)
		return len(s.fsck("--deep")) == 0
	})
	s.requireFiles()
}

// awaitThreeCopies is for files that are apart.
func (s *site) awaitThreeCopies() {
	s.t.Helper()
	s.Await("each file has three copies", func() bool { return len(s.replicas()) == 3*len(s.files) })
}

// awaitCopying returns while a chunkd makes a replica. It needs a low --background-rate.
func (s *site) awaitCopying(p *cluster.Process) {
	s.t.Helper()
	s.Await(p.Name+" is copying", func() bool {
		unfinished, _ := filepath.Glob(filepath.Join(p.DataDir, "blocks", "*.tmp"))
		return len(unfinished) > 0
	})
}

func blockOf(replica string) string {
	block, _, _ := strings.Cut(filepath.Base(replica), "-")
	return block
}

// awaitDeleted waits until no chunkd has the replicas' blocks.
func (s *site) awaitDeleted(replicas []string) {
	s.t.Helper()
	require.NotEmpty(s.t, replicas)
	doomed := map[string]bool{}
	for _, name := range replicas {
		doomed[blockOf(name)] = true
	}
	s.Await("the old replicas are deleted", func() bool {
		return !slices.ContainsFunc(s.replicas(), func(name string) bool { return doomed[blockOf(name)] })
	})
}

// closedReplicas waits until all have their final names.
func (s *site) closedReplicas() (names []string) {
	s.Await("all replicas are closed", func() bool {
		names = s.replicas()
		return !slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, "-open.v1") })
	})
	return names
}
