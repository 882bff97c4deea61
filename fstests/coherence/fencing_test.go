package coherence_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
)

const leaseTerm = 3 * time.Second

func startWithShortLeases(t *testing.T) (c *cluster.Cluster, a, b *cluster.Mount) {
	t.Parallel()
	c = cluster.Start(t, cluster.Config{LeaseTerm: leaseTerm})
	return c, c.Mount(), c.Mount()
}

// withinATerm times the calls only in a soak run, which has the machine to itself.
func withinATerm(t *testing.T, calls func()) {
	began := time.Now()
	calls()
	if probe.Soak {
		require.Less(t, time.Since(began), leaseTerm+time.Second)
	}
}

func requireRead(t *testing.T, h *probe.Holder, want string) {
	t.Helper()
	got, err := h.Read()
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestKilledClientLetsGo(t *testing.T) {
	_, a, b := startWithShortLeases(t)
	dead := probe.Hold(t, a.Path("f"))
	require.NoError(t, dead.WriteAt("synced", 0))
	require.NoError(t, dead.Sync())
	require.NoError(t, dead.Flock(unix.LOCK_EX))
	a.Kill()
	withinATerm(t, func() {
		heir := probe.Hold(t, b.Path("f"))
		require.NoError(t, heir.Flock(unix.LOCK_EX))
		require.NoError(t, heir.WriteAt(" and more", 6))
		requireRead(t, heir, "synced and more")
	})
}

func TestFrozenClientIsFenced(t *testing.T) {
	c, a, b := startWithShortLeases(t)
	writer, locker := probe.Hold(t, a.Path("written")), probe.Hold(t, a.Path("locked"))
	reader, bystander := probe.Hold(t, a.Path("read")), probe.Hold(t, a.Path("untouched"))
	require.NoError(t, reader.WriteAt("old", 0))
	require.NoError(t, reader.Sync())
	requireRead(t, reader, "old")
	require.NoError(t, locker.Flock(unix.LOCK_EX))
	require.NoError(t, bystander.Flock(unix.LOCK_EX))
	require.NoError(t, bystander.WriteAt("kept", 0))
	for _, chunkd := range c.Chunkds {
		chunkd.Freeze() // Or A's timer could commit the next write.
	}
	require.NoError(t, writer.WriteAt("late", 0))
	a.Freeze()
	for _, chunkd := range c.Chunkds {
		chunkd.Thaw()
	}

	heirs := map[string]*probe.Holder{}
	withinATerm(t, func() {
		for _, name := range []string{"written", "locked", "read"} {
			heirs[name] = probe.Hold(t, b.Path(name))
			require.NoError(t, heirs[name].Flock(unix.LOCK_EX))
			require.NoError(t, heirs[name].Truncate(0))
			require.NoError(t, heirs[name].WriteAt("new", 0))
		}
	})
	// These calls are the first thing that A sees when it wakes.
	lateRead := blocked(t, func() error {
		if text, err := reader.Read(); err != nil || text == "new" {
			return err
		}
		return unix.ESTALE
	})
	lateWrite := blocked(t, func() error { return locker.WriteAt("late", 0) })
	a.Thaw()
	require.NoError(t, outcome(t, lateRead))
	require.ErrorIs(t, outcome(t, lateWrite), unix.EIO)

	require.ErrorIs(t, writer.Sync(), unix.EIO)
	for _, h := range []*probe.Holder{writer, locker} {
		require.ErrorIs(t, h.WriteAt("late", 0), unix.EIO)
		require.ErrorIs(t, h.Truncate(0), unix.EIO)
		require.ErrorIs(t, h.Close(), unix.EIO)
	}
	for name, heir := range heirs {
		requireRead(t, heir, "new")
		requireRead(t, probe.Hold(t, a.Path(name)), "new")
	}
	require.NoError(t, bystander.Sync(), "nobody wanted this file")
	other := probe.Hold(t, b.Path("untouched"))
	requireRead(t, other, "kept")
	require.ErrorIs(t, other.Flock(unix.LOCK_EX|unix.LOCK_NB), unix.EAGAIN)
}

func TestAWaitingTruncateIsFenced(t *testing.T) {
	c, a, b := startWithShortLeases(t)
	cutter := probe.Hold(t, a.Path("f"))
	require.NoError(t, cutter.Flock(unix.LOCK_EX))
	c.Masters[0].Freeze()
	lateCut := blocked(t, func() error { return cutter.Truncate(0) })
	a.Freeze()
	c.Masters[0].Restart()

	heir := probe.Hold(t, b.Path("f"))
	require.NoError(t, heir.Flock(unix.LOCK_EX))
	require.NoError(t, heir.WriteAt("new", 0))
	a.Thaw()
	err := outcome(t, lateCut)
	requireRead(t, heir, "new")
	require.ErrorIs(t, err, unix.EIO)
}

func TestCachesStayCoherentAcrossAMasterRestart(t *testing.T) {
	c, a, b := startWithShortLeases(t)
	writer, reader := probe.Hold(t, a.Path("f")), probe.Hold(t, b.Path("f"))
	for _, text := range []string{"one", "two", "three"} {
		require.NoError(t, writer.WriteAt(text, 0))
		c.Masters[0].Restart()
		requireRead(t, reader, text)
		c.Masters[0].Restart()
	}
}

func TestClientThatCannotStoreItsBytesLetsGo(t *testing.T) {
	c, a, b := startWithShortLeases(t)
	stuck := probe.Hold(t, a.Path("f"))
	for _, chunkd := range c.Chunkds {
		chunkd.Kill()
	}
	require.NoError(t, stuck.WriteAt("never stored", 0))
	var stat unix.Stat_t
	require.NoError(t, unix.Stat(b.Path("f"), &stat))
	require.Zero(t, stat.Size)
	require.ErrorIs(t, stuck.Sync(), unix.EIO)
}
