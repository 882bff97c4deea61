package upkeep_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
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

// crowd is more than fsck takes in one page.
const crowd = 300

func scatter(db *client.File, i int) error {
	_, err := db.WriteAt(noise(100), int64(i*7919%1000)*150)
	return err
}

// churn makes, links, moves, overwrites and removes files until stop ends.
func churn(ctx, stop context.Context, c *client.Client, db *client.File, rounds *atomic.Int64) error {
	for i := crowd; stop.Err() == nil; i++ {
		dir, old := fmt.Sprint("d", i), fmt.Sprint("d", i-crowd)
		steps := []func() error{
			func() error { return c.Mkdir(ctx, dir, 0o755) },
			func() error { return c.WriteFile(ctx, dir+"/a", noise(100), 0o644) },
			func() error { return c.Link(ctx, dir+"/a", dir+"/b") },
			func() error { return c.Rename(ctx, dir+"/a", "moved") },
			func() error { return c.RemoveAll(ctx, old) },
			func() error { return scatter(db, i) },
			db.Flush,
		}
		for _, step := range steps {
			if err := step(); err != nil {
				return err
			}
		}
		rounds.Add(1)
	}
	return db.Close()
}

func TestFsckRaisesNoFalseAlarms(t *testing.T) {
	s := start(t, cluster.Config{})
	s.session(func(ctx context.Context, c *client.Client) {
		// Churn waits for the disks in each round, so on a busy machine it would take minutes to get this far.
		db, err := c.Create(ctx, "db")
		require.NoError(t, err)
		s.forEach(crowd, func(i int) error {
			dir := fmt.Sprint("d", i)
			return errors.Join(c.Mkdir(ctx, dir, 0o755), c.WriteFile(ctx, dir+"/b", noise(100), 0o644), scatter(db, i))
		})
		require.NoError(t, db.Flush())

		stop, cancel := context.WithCancel(ctx)
		defer cancel()
		var rounds atomic.Int64
		workers, working := errgroup.WithContext(ctx)
		workers.Go(func() error { return churn(ctx, stop, c, db, &rounds) })
		for checks := 0; (checks < 10 || rounds.Load() < 50) && working.Err() == nil; checks++ {
			s.succeed("fsck", "--deep")
		}
		cancel()
		require.NoError(t, workers.Wait())
	})
}
