package library_test

import (
	"fmt"
	"io/fs"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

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

func TestAChangeThatDescendsATreeRecallsFewOfItsDirectories(t *testing.T) {
	t.Parallel()
	const depth = 60
	c, ctx := cluster.Start(t, cluster.Config{}), t.Context()
	writer, reader := connect(t, c, client.Config{}), connect(t, c, client.Config{})
	file := func(level int) string { return strings.Repeat("d/", level+1) + "f" }
	for level := range depth {
		require.NoError(t, writer.Mkdir(ctx, path.Dir(file(level)), 0o755))
		require.NoError(t, writer.WriteFile(ctx, file(level), nil, 0o644))
	}
	for level := range depth {
		must(reader.Stat(ctx, file(level)))
	}
	for level := range depth {
		require.NoError(t, writer.Remove(ctx, file(level)))
	}
	require.Less(t, reader.Stats().Recalls, uint64(depth))
	for level := range depth {
		_, err := reader.Stat(ctx, file(level))
		require.ErrorIs(t, err, fs.ErrNotExist)
	}
}

func TestCallersThatMissTogetherShareAListing(t *testing.T) {
	t.Parallel()
	const files, callers = 3000, 64
	c, ctx := cluster.Start(t, cluster.Config{}), t.Context()
	each := func(call func(name string) error) {
		var group errgroup.Group
		group.SetLimit(callers)
		for i := range files {
			group.Go(func() error { return call(fmt.Sprint("dir/", files-i)) })
		}
		require.NoError(t, group.Wait())
	}
	writer, reader := connect(t, c, client.Config{}), connect(t, c, client.Config{})
	require.NoError(t, writer.Mkdir(ctx, "dir", 0o755))
	each(func(name string) error { return writer.Symlink(ctx, "target", name) })
	must(reader.Stat(ctx, "dir"))

	before := reader.Stats().MasterCalls
	each(func(name string) error {
		_, err := reader.Lstat(ctx, name)
		return err
	})
	// Single lookups until a listing pays, and then at most one for each caller and page.
	require.Less(t, reader.Stats().MasterCalls-before, uint64(files/32+4*callers))
}
