package chaos_test

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/chaos/workload"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/proto/pb"
)

// losses are the ways in which the leader goes.
var losses = []kind{
	{name: "stopped", inflict: end(master, (*cluster.Process).Stop)},
	{name: "killed", inflict: end(master, (*cluster.Process).Kill)},
	{name: "frozen", inflict: freeze(master)},
	{name: "cut off", inflict: isolate},
}

// requireFlawless ends the work, which nothing may have excused from any promise.
func requireFlawless(t *testing.T, c *cluster.Cluster, work *workload.Driver, dir string) {
	progress := stopWork(c, work)
	require.Empty(t, progress.Wrong)
	require.Empty(t, slices.Concat(progress.Fenced...))
	require.NoError(t, work.Verify(dir))
}

func TestNothingFailsWhenTheLeaderGoes(t *testing.T) {
	t.Parallel()
	s := newSite(t, false, 0)
	startWork(t, s.work, s.Mounts[:clients], "work", 1)
	holder, rival := probe.Hold(t, s.Mounts[0].Path("held")), probe.Hold(t, s.Mounts[1].Path("held"))
	require.NoError(t, holder.Flock(unix.LOCK_EX))
	require.NoError(t, os.Remove(s.Mounts[2].Path("held")))
	for _, loss := range losses {
		awaitSteps(s.Cluster, s.work)
		require.NoError(t, holder.WriteAt(fmt.Sprintf("%-8s", loss.name), 0))
		heal := loss.inflict(s, s.servers[s.awaitLeader()], nil)
		awaitSteps(s.Cluster, s.work)
		require.ErrorIs(t, rival.Flock(unix.LOCK_EX|unix.LOCK_NB), unix.EAGAIN, loss.name)
		text, err := rival.Read()
		require.NoError(t, err)
		require.Equal(t, fmt.Sprintf("%-8s", loss.name), text)
		heal()
		s.awaitHealth()
	}
	require.NoError(t, holder.Close())
	requireFlawless(t, s.Cluster, s.work, s.Mounts[0].Path("work"))
}

func TestAMinorityServesNothingStale(t *testing.T) {
	t.Parallel()
	s := newSite(t, true, 0)
	inside, outside := s.Mounts[0], s.Mounts[1]
	probe.Put(t, inside.Path("f"), "old")
	probe.Put(t, inside.Path("uncached"), "old")
	reader := probe.Hold(t, inside.Path("f"))
	_, err := reader.Read()
	require.NoError(t, err)

	mend := s.net.Split(s.servers[s.awaitLeader()].Host, s.clients[0].Host)
	probe.Put(t, outside.Path("f"), "new")
	require.NoError(t, os.Remove(outside.Path("uncached")))
	time.AfterFunc(time.Second, mend)
	gone := make(chan error)
	go func() { gone <- unix.Access(inside.Path("uncached"), unix.F_OK) }()
	text, err := reader.Read()
	require.NoError(t, err)
	require.Equal(t, "new", text)
	require.ErrorIs(t, <-gone, unix.ENOENT)
}

func TestMastersGrowFromOneToFiveUnderLoad(t *testing.T) {
	t.Parallel()
	c, work := cluster.Start(t, cluster.Config{}), workload.NewDriver(t)
	first, mounts := c.Masters[0], []*cluster.Mount{c.Mount(), c.Mount()}
	startWork(t, work, mounts, "work", 1)
	for len(c.Masters) < 5 {
		name, addr := fmt.Sprint("master", len(c.Masters)), c.FreeAddr()
		p := c.NewProcess(name, "master", "--dir", c.Mkdir(name), "--listen", addr, "--join", first.Addr)
		p.Addr, c.Masters = addr, append(c.Masters, p)
		p.Start()
		c.Await(name+" votes", func() bool { return voters(t, c) == len(c.Masters) })
		awaitSteps(c, work)
	}
	// The mounts and chunkds were told only of the first.
	first.Kill()
	c.Leader().Kill()
	awaitSteps(c, work)
	requireFlawless(t, c, work, mounts[0].Path("work"))
}

func voters(t *testing.T, c *cluster.Cluster) (count int) {
	conn, err := c.Key.NewClient(c.Leader().Addr)
	require.NoError(t, err)
	defer conn.Close()
	overview, _ := pb.NewWatchClient(conn).GetOverview(t.Context(), &pb.OverviewRequest{}) // The caller asks again.
	for _, m := range overview.GetMasters() {
		if !m.Learner {
			count++
		}
	}
	return count
}
