package fstests_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
)

// A thread that is stuck dropping a page keeps a killed daemon's device open. Here a
// copy of the descriptor does.
func TestAKilledMountHangsNobodyThoughItsDeviceStaysOpen(t *testing.T) {
	probe.NeedRoot(t)
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	m := c.Mount()
	daemon, err := unix.PidfdOpen(m.Pid(), 0)
	require.NoError(t, err)
	defer unix.Close(daemon)
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", m.Pid()))
	copies := 0
	for _, link := range links {
		if target, _ := os.Readlink(link); target == "/dev/fuse" {
			fd, _ := strconv.Atoi(filepath.Base(link))
			device, err := unix.PidfdGetfd(daemon, fd, 0)
			require.NoError(t, err)
			defer unix.Close(device)
			copies++
		}
	}
	require.NotZero(t, copies)

	m.Kill()
	result := make(chan error, 1)
	go func() { result <- unix.Statfs(m.Dir, new(unix.Statfs_t)) }()
	select {
	case err := <-result:
		require.Contains(t, []error{unix.ENOTCONN, unix.ECONNABORTED}, err)
	case <-time.After(cluster.Patience):
		t.Fatal("the mount hangs")
	}
}
