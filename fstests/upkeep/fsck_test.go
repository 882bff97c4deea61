package upkeep_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/proto/pb"
)

func TestFsckNamesDamagedFiles(t *testing.T) {
	s := start(t, cluster.Config{})
	const name, escaped = "bad\x1b[2J\n\xff", `/bad\x1b[2J\n\xff`
	s.put(8*kib, "good", name)
	s.succeed("fsck", "--deep")
	s.refuse("no such file", "fsck", "/absent")
	s.refuse("no such file", "fsck", "/absent/below")
	s.refuse("not a directory", "fsck", "/good/below")

	s.Chunkds[1].Rot(s.files[name][:64])
	require.Empty(t, s.fsck())
	require.Empty(t, s.fsck("--deep", "/good"))
	require.Equal(t, []problem{{"bad_replica", escaped}}, s.fsck("--deep"))
	again := s.Dfs("fsck", "--deep")
	require.Contains(t, again.Stdout, `"`+escaped+`": bad replica`, "the first check had it repaired")
	require.Contains(t, again.Stdout, s.Chunkds[1].Addr)

	for dead, kind := range []string{"under_replicated", "under_replicated", "missing"} {
		s.Chunkds[dead].Kill()
		s.AwaitStatus("the chunkd is missed", func(status *pb.ClusterStatus) bool { return int(status.DeadChunkds) == dead+1 })
		require.Equal(t, []problem{{kind, "/good"}, {kind, escaped}}, s.fsck())
	}
}

// churn makes, links, moves, overwrites and removes files until stop ends.
func churn(ctx, stop context.Context, c *client.Client) error {
	db, err := c.Create(ctx, "db")
	if err != nil {
		return err
	}
	for i := 0; stop.Err() == nil; i++ {
		dir, old := fmt.Sprint("d", i), fmt.Sprint("d", i-300)
		steps := []func() error{
			func() error { return c.Mkdir(ctx, dir, 0o755) },
			func() error { return c.WriteFile(ctx, dir+"/a", noise(100), 0o644) },
			func() error { return c.Link(ctx, dir+"/a", dir+"/b") },
			func() error { return c.Rename(ctx, dir+"/a", "moved") },
			func() error { return c.RemoveAll(ctx, old) },
			func() error { _, err := db.WriteAt(noise(100), int64(i*7919%1000)*150); return err },
			db.Flush,
		}
		for _, step := range steps {
			if err := step(); err != nil {
				return err
			}
		}
	}
	return db.Close()
}

func TestFsckRaisesNoFalseAlarms(t *testing.T) {
	s := start(t, cluster.Config{})
	s.session(func(ctx context.Context, c *client.Client) {
		stop, cancel := context.WithCancel(ctx)
		defer cancel()
		var workers errgroup.Group
		workers.Go(func() error { return churn(ctx, stop, c) })
		s.Await("there is more than a page of everything", func() bool {
			s.succeed("fsck", "--deep")
			entries, err := c.ReadDir(ctx, "/")
			require.NoError(t, err)
			return len(entries) > 300
		})
		for range 5 {
			s.succeed("fsck", "--deep")
		}
		cancel()
		require.NoError(t, workers.Wait())
	})
}
