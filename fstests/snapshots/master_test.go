package snapshots_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
)

func TestAScheduleKeepsItsNewestAcrossLeaders(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{Masters: 3, Chunkds: 1, LeaseTerm: 2 * time.Second})
	succeed(t, c, "snapshot", "create", "tick-by-hand")
	succeed(t, c, "snapshot", "schedule", "set", "tick", "--every", "1s", "--keep", "2")
	require.JSONEq(t, `[{"name":"tick","every_seconds":1,"keep":2}]`, succeed(t, c, "snapshot", "schedule", "list", "--json"))
	var before []string
	c.Await("one is made", func() bool { before = listed(t, c); return len(before) > 1 })
	c.Leader().Kill()
	c.Await("the oldest are replaced", func() bool {
		now := listed(t, c)
		return len(now) == 3 && now[0] == "tick-by-hand" && !slices.Contains(before, now[1]) && strings.HasPrefix(now[1], "tick-2")
	})
	succeed(t, c, "snapshot", "schedule", "clear", "tick")
	require.JSONEq(t, `[]`, succeed(t, c, "snapshot", "schedule", "list", "--json"))
	require.GreaterOrEqual(t, len(listed(t, c)), 3)
}

func TestASnapshotIsHiddenUntilItsBytesAreOnDisk(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{LeaseTerm: 2 * time.Second})
	m := c.Mount()
	// A chunkd syncs by itself within a second, and the snapshot may come too late.
	for i := 0; ; i++ {
		name := strings.Repeat("s", i+1)
		probe.Put(t, m.Path(name), name)
		for _, chunkd := range c.Chunkds {
			chunkd.Freeze()
		}
		done := make(chan cluster.Result, 1)
		go func() { done <- c.Dfs("snapshot", "create", name) }()
		c.Await("its instant has passed", func() bool { return slices.Contains(listed(t, c, "--all"), name) })
		waits := !slices.Contains(probe.Names(t, m.Path(".snapshots")), name)
		if waits {
			c.Masters[0].Restart() // The command asks the new leader, which starts again.
		}
		for _, chunkd := range c.Chunkds {
			chunkd.Thaw()
		}
		require.Equal(t, cluster.Result{}, <-done)
		require.Equal(t, name, string(probe.Get(t, m.Path(".snapshots", name, name))))
		c.Await("the first try is cleared", func() bool { return len(listed(t, c, "--all")) == i+1 })
		if waits {
			return
		}
	}
}

func TestAFrozenClientDoesNotSeeADeletedSnapshot(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{Chunkds: 1, LeaseTerm: 2 * time.Second})
	m := c.Mount()
	succeed(t, c, "snapshot", "create", "s")
	require.DirExists(t, m.Path(".snapshots", "s"))
	m.Freeze()
	succeed(t, c, "snapshot", "delete", "s")
	m.Thaw()
	require.NoDirExists(t, m.Path(".snapshots", "s"))
}
