package upkeep_test

import (
	"context"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
)

// loseAppend appends to a file, kills the chunkds and takes the bytes from their
// disks. It takes nothing if so much time passed that they may have been synced.
func (s *site) loseAppend(f *client.File) (lost bool) {
	const beforeSync = 600 * time.Millisecond
	started := time.Now()
	_, err := f.Write(noise(4 * kib))
	require.NoError(s.t, err)
	require.NoError(s.t, f.Flush())
	for _, chunkd := range s.Chunkds {
		chunkd.Freeze() // One that saw another die would sync.
	}
	lost = time.Since(started) < beforeSync
	for _, chunkd := range s.Chunkds {
		chunkd.Kill()
	}
	for _, name := range s.replicas() {
		if lost && strings.HasSuffix(name, "-open.v1") {
			require.NoError(s.t, os.Truncate(name, 0))
		}
	}
	s.StartServers()
	return lost
}

func TestFsyncReportsBytesThatAPowerCutTook(t *testing.T) {
	s := start(t, cluster.Config{})
	s.session(func(ctx context.Context, c *client.Client) {
		f, err := c.Create(ctx, "log")
		require.NoError(t, err)
		var kept int64
		for !s.loseAppend(f) {
			kept += 4 * kib
			require.NoError(t, f.Sync())
		}
		s.Await("the file has lost its tail", func() bool {
			info, err := f.Stat()
			require.NoError(t, err)
			return info.Size() == kept
		})
		require.ErrorIs(t, f.Sync(), syscall.EIO)
		require.NoError(t, f.Close())

		f, err = c.Append(ctx, "log")
		require.NoError(t, err)
		require.NoError(t, f.Sync())
		require.NoError(t, f.Close())
	})
	s.succeed("fsck", "--deep")
}
