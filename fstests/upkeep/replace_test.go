package upkeep_test

import (
	"context"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
)

func TestAFileThatAPowerCutShortenedDoesNotReplaceAGoodOne(t *testing.T) {
	s := start(t, cluster.Config{})
	s.put(kib, "good")
	s.Await("the good file is on disk", func() bool { return !strings.Contains(strings.Join(s.replicas(), " "), "-open.") })
	s.session(func(ctx context.Context, c *client.Client) {
		f, err := c.Create(ctx, "new")
		require.NoError(t, err)
		var kept int64
		for !s.loseAppend(f) {
			kept += 4 * kib
			require.NoError(t, f.Sync())
		}
		require.NoError(t, f.Close())
		s.Await("the file has lost its tail", func() bool {
			info, err := c.Stat(ctx, "new")
			require.NoError(t, err)
			return info.Size() == kept
		})
		require.ErrorIs(t, c.Rename(ctx, "new", "good"), syscall.EIO)
		s.requireFiles()
		require.NoError(t, c.Rename(ctx, "new", "good"), "the loss is reported once")
	})
}
