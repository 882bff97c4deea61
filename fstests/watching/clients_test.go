package watching_test

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/tools/report"
)

// listed is a client that was surveyed.
type listed struct {
	ID, Name, Credential string
	report.Holdings
}

func clientOf(t *testing.T, c *cluster.Cluster, m *cluster.Mount) listed {
	t.Helper()
	all := ask[[]listed](t, c, "clients")
	i := slices.IndexFunc(all, func(client listed) bool { return strings.HasSuffix(client.Name, m.Dir) })
	require.NotEqual(t, -1, i, "%s is not listed", m.Name)
	return all[i]
}

func TestClientsListsOpenFilesAndLocks(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	a := c.Mount()
	const odd = "/d/a\x1b[2J\xff"
	require.NoError(t, os.Mkdir(a.Path("d"), 0o755))
	probe.Hold(t, a.Path("d/deleted"))
	require.NoError(t, os.Remove(a.Path("d/deleted")))
	// Under its write lease, the client tells the master of neither the open nor the lock.
	require.NoError(t, probe.Hold(t, a.Path(odd)).Flock(unix.LOCK_EX))

	var client listed
	c.Await("the client answers", func() bool { client = clientOf(t, c, a); return client.Answered })
	require.EqualValues(t, 2, client.OpenFiles)
	require.EqualValues(t, 1, client.Locks)
	require.Equal(t, odd, client.Files[0].String())
	require.Empty(t, client.Files[1].Text)
	for _, name := range []string{client.ID, client.Name} {
		c.Await("the client answers", func() bool {
			return strings.Contains(c.Dfs("clients", name).Stdout, `/d/a\x1b[2J\xff  (exclusive flock`)
		})
	}
	for _, stranger := range []string{"nobody", "00000000000000ff"} {
		require.Contains(t, c.Dfs("clients", stranger).Stderr, "no client has")
		require.Contains(t, c.Dfs("clients", "evict", stranger).Stderr, "no client has")
	}

	_, restricted := c.Credential(trust.Credential{Name: "team"})
	require.Equal(t, "team", clientOf(t, c, c.Mount("key="+restricted)).Credential)
	for _, command := range [][]string{{"status"}, {"top"}, {"clients"}, {"clients", "evict", client.ID}, {"console"}} {
		require.Contains(t, c.Dfs(append(command, "--key", restricted)...).Stderr, "cluster key", command)
	}
}

// holdUnsaved locks a file, and leaves a write to it buffered.
func holdUnsaved(t *testing.T, m *cluster.Mount) *probe.Holder {
	h := probe.Hold(t, m.Path("f"))
	require.NoError(t, h.Flock(unix.LOCK_EX))
	require.NoError(t, h.WriteAt("late", 0))
	return h
}

func takeOver(t *testing.T, m *cluster.Mount) {
	heir := probe.Hold(t, m.Path("f"))
	require.NoError(t, heir.Flock(unix.LOCK_EX|unix.LOCK_NB))
	require.NoError(t, heir.WriteAt("heir", 0))
	require.NoError(t, heir.Close())
}

func requireCutOff(t *testing.T, h *probe.Holder, evicted, other *cluster.Mount) {
	require.ErrorIs(t, h.WriteAt("more", 0), unix.EIO)
	require.ErrorIs(t, h.Sync(), unix.EIO)
	_, err := h.Read()
	require.ErrorIs(t, err, unix.EIO)
	require.ErrorIs(t, os.Mkdir(evicted.Path("new"), 0o755), unix.EIO)
	require.ErrorIs(t, h.Close(), unix.EIO)
	require.Contains(t, evicted.Log(), "evicted")
	require.Equal(t, "heir", string(probe.Get(t, other.Path("f"))))
}

func TestEvictionWaitsOnlyUntilTheClientKnows(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{LeaseTerm: 10 * time.Minute})
	a, b := c.Mount(), c.Mount()
	holder, client := holdUnsaved(t, a), clientOf(t, c, a)
	a.Freeze()
	require.Contains(t, c.Dfs("clients", "evict", client.ID, "--timeout", "500ms").Stderr, "may still hold its leases")
	require.Len(t, status(t, c).Clients, 2)
	a.Thaw()
	require.Equal(t, client.ID, ask[map[string]string](t, c, "clients", "evict", client.ID)["evicted"])
	require.Len(t, status(t, c).Clients, 1)
	takeOver(t, b)
	requireCutOff(t, holder, a, b)
	awaitReadiness(t, c, a.Process, http.StatusServiceUnavailable)
	c.Shell(`dfs clients evict "$1"`, client.ID) // as after a lost answer

	a.Unmount()
	a.Start()
	require.Equal(t, "heir", string(probe.Get(t, a.Path("f"))))
}

func TestEvictionOutlastsAFreezeAndTheMaster(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{LeaseTerm: 4 * time.Second})
	a, b := c.Mount(), c.Mount()
	name := clientOf(t, c, a).Name
	holder := holdUnsaved(t, a)
	a.Freeze()
	require.False(t, clientOf(t, c, a).Answered)
	c.Shell(`dfs clients evict "$1"`, name)
	takeOver(t, b)
	c.Masters[0].Restart()
	a.Thaw()
	requireCutOff(t, holder, a, b)
}
