package library_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
)

func TestAWalkIsListedAheadAndStaysCoherent(t *testing.T) {
	t.Parallel()
	const dirs, window = 50, 32
	c, ctx := cluster.Start(t, cluster.Config{}), t.Context()
	writer := connect(t, c, client.Config{})
	dir := func(i int) string { return fmt.Sprintf("tree/%02d", i) }
	require.NoError(t, writer.Mkdir(ctx, "tree", 0o755))
	for i := range dirs {
		require.NoError(t, writer.Mkdir(ctx, dir(i), 0o755))
		require.NoError(t, writer.WriteFile(ctx, dir(i)+"/f", nil, 0o644))
	}
	walker := connect(t, c, client.Config{})
	calls := func() uint64 { return walker.Stats().MasterCalls }
	require.Len(t, must(walker.ReadDir(ctx, "tree")), dirs)

	// Only quick listings make a walk, so on a busy machine it may take more than three.
	next, start := 0, calls()
	for ; next < dirs-window && calls() == start+uint64(next); next++ {
		require.Len(t, must(walker.ReadDir(ctx, dir(next))), 1)
		time.Sleep(20 * time.Millisecond)
	}
	require.Eventually(t, func() bool { return calls() >= start+uint64(next+window-1) }, cluster.Patience, time.Millisecond)

	require.NoError(t, writer.WriteFile(ctx, dir(next+1)+"/new", nil, 0o644))
	require.Len(t, must(walker.ReadDir(ctx, dir(next+1))), 2)
	require.NoError(t, writer.Remove(ctx, dir(next+2)+"/f"))
	require.Empty(t, must(walker.ReadDir(ctx, dir(next+2))))
	for i := next + 3; i < dirs; i++ {
		require.Len(t, must(walker.ReadDir(ctx, dir(i))), 1)
	}
	require.LessOrEqual(t, calls()-start, uint64(dirs+6), "only the changed directories are asked for twice")

	// The recall of a few directories in a row takes the leases of those beside them.
	for i := range dirs {
		require.NoError(t, writer.WriteFile(ctx, dir(i)+"/last", nil, 0o644))
	}
	require.Less(t, walker.Stats().Recalls, uint64(dirs))
	for i := range dirs {
		must(walker.Stat(ctx, dir(i)+"/last"))
	}
}
