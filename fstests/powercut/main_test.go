// Package powercut_test cuts the power of a whole cluster. Killing processes does
// not test that, since the kernel keeps what they wrote.
package powercut_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
)

func TestMain(m *testing.M) { cluster.Main(m) }

// FS_IOC_SHUTDOWN, and its flag to write nothing more, not even the journal.
const (
	shutdown = 0x8004587d
	noFlush  = 2
)

// site is a cluster whose servers keep their data on one ext4 image.
type site struct {
	*cluster.Cluster
	t     *testing.T
	disk  string
	mount *cluster.Mount
}

// start shortens the lease term, for which a restarted master waits for dead clients.
func start(t *testing.T, masters int) *site {
	probe.NeedRoot(t)
	t.Parallel()
	c := cluster.New(t, cluster.Config{Masters: masters, LeaseTerm: time.Second})
	s := &site{Cluster: c, t: t, disk: c.Mkdir("disk")}
	s.Shell(`truncate -s 4G disk.img && mkfs.ext4 -q -E lazy_journal_init disk.img && mount -o loop,noinit_itable disk.img disk`)
	for _, p := range s.Servers() {
		dir := filepath.Join(s.disk, p.Name)
		p.Args[slices.Index(p.Args, p.DataDir)], p.DataDir = dir, dir
	}
	s.StartServers()
	s.mount = s.Mount()
	return s
}

// cutPower ends all processes, and drops all that they have not synced.
func (s *site) cutPower() {
	s.t.Helper()
	for _, p := range s.Servers() {
		p.Freeze() // Or it would live to see its disk fail.
	}
	disk, err := os.Open(s.disk)
	require.NoError(s.t, err)
	defer disk.Close()
	require.NoError(s.t, unix.IoctlSetPointerInt(int(disk.Fd()), shutdown, noFlush))
	s.KillAll()
}

// powerOn returns once the cluster has mended itself.
func (s *site) powerOn() {
	s.t.Helper()
	// A process that another test is forking can hold our files for a moment.
	s.Await("the disk is unmounted", func() bool { return unix.Unmount(s.disk, 0) == nil })
	s.Shell(`mount -o loop,noinit_itable disk.img disk`)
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
