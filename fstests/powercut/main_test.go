// Package powercut_test cuts the power of a whole cluster. Killing processes does
// not test that, since the kernel keeps what they wrote.
package powercut_test

import (
	"testing"
	"time"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
)

func TestMain(m *testing.M) { cluster.Main(m) }

// site is a cluster whose servers keep their data on one ext4 image.
type site struct {
	*cluster.Cluster
	t     *testing.T
	disk  *cluster.Disk
	mount *cluster.Mount
}

// start shortens the lease term, for which a restarted master waits for dead clients.
func start(t *testing.T, masters int) *site {
	probe.NeedRoot(t)
	t.Parallel()
	c := cluster.New(t, cluster.Config{Masters: masters, LeaseTerm: time.Second})
	s := &site{Cluster: c, t: t, disk: c.NewDisk("disk", c.Servers()...)}
	s.StartServers()
	s.mount = s.Mount()
	return s
}

// cutPower ends all processes, and drops all that they have not synced.
func (s *site) cutPower() {
	s.t.Helper()
	cluster.CutPower(s.disk)
	s.KillAll()
}

// powerOn returns once the cluster has mended itself.
func (s *site) powerOn() {
	s.t.Helper()
	s.disk.Restore()
	s.StartServers()
	s.mount.Start()
	var last cluster.Result
	defer func() {
		if last.Code != 0 {
			s.t.Log(last.Stdout, last.Stderr)
		}
	}()
	s.Await("fsck is clean", func() bool {
		last = s.Dfs("fsck", "--deep")
		return last.Code == 0
	})
}
