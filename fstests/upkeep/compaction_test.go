package upkeep_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/proto/pb"
)

func TestDeadBytesComeBackBehindAReader(t *testing.T) {
	s := start(t, cluster.Config{})
	names := numbered("f", 100)
	s.put(30_001, names...)
	s.session(func(ctx context.Context, reader *client.Client) {
		f, err := reader.Open(ctx, names[0])
		require.NoError(t, err)
		before, err := f.Stat()
		require.NoError(t, err)
		s.remove(names[10:]...)
		s.awaitLean(s.liveBytes())

		got := make([]byte, before.Size())
		_, err = f.ReadAt(got, 0)
		require.NoError(t, err)
		require.True(t, bytes.Equal(s.files[names[0]], got))
		after, err := f.Stat()
		require.NoError(t, err)
		require.EqualExportedValues(t, before.Sys(), after.Sys()) // The rest changes with a reconnect.
		require.NoError(t, f.Close())
	})
	s.requireFiles()
	s.succeed("fsck", "--deep")
}

func TestFragmentedFileIsRewrittenAndKeepsItsHoles(t *testing.T) {
	s := start(t, cluster.Config{})
	s.put(4*mib, "db")
	s.scribble("db", 600)
	s.session(func(ctx context.Context, c *client.Client) { require.NoError(t, c.Truncate(ctx, "db", 8*mib)) })
	s.files["db"] = append(s.files["db"], make([]byte, 4*mib)...)
	s.Await("the file is in one piece", func() bool { return len(s.locations("db")) == 1 })
	require.EqualValues(t, 4*mib, s.locations("db")[0].Length)
	s.requireFiles()
	s.succeed("fsck")
}

func TestTinyBlocksMerge(t *testing.T) {
	s := start(t, cluster.Config{})
	for _, name := range numbered("f", 12) {
		s.put(700, name)
	}
	s.AwaitStatus("the blocks are merged", func(status *pb.ClusterStatus) bool { return status.Blocks < 8 })
	s.requireFiles()
}

func TestClonesStayShared(t *testing.T) {
	s := start(t, cluster.Config{})
	s.put(2*mib, "image", "filler1", "filler2", "filler3")
	m := s.Mount()
	source, err := os.Open(m.Path("image"))
	require.NoError(t, err)
	// The open block keeps the image from being rewritten, which a clone made meanwhile would not follow.
	s.session(func(ctx context.Context, c *client.Client) {
		s.scribbleWith(ctx, c, "image", 100)
		for _, name := range numbered("clone", 8) {
			clone, err := os.Create(m.Path(name))
			require.NoError(t, err)
			count, err := unix.CopyFileRange(int(source.Fd()), new(int64), int(clone.Fd()), nil, 2*mib, 0)
			require.NoError(t, err)
			require.Equal(t, 2*mib, count)
			require.NoError(t, clone.Close())
			s.files[name] = slices.Clone(s.files["image"])
			s.scribble(name, 1)
		}
	})
	require.NoError(t, source.Close())
	m.Unmount()
	s.remove("filler1", "filler2", "filler3")
	s.awaitLean(2*mib + 8*4*kib)
	s.requireFiles()
	s.succeed("fsck")
}

// The kills come in the middle of a rewrite, or at the latest before the old block is deleted.
func TestKillsDuringARewriteLeakNothing(t *testing.T) {
	s := start(t, cluster.Config{})
	names := numbered("f", 40)
	s.put(500*kib, names...)
	s.remove(names[20:]...)
	s.Await("a rewrite has begun", func() bool {
		unfinished, _ := filepath.Glob(filepath.Join(s.Chunkds[0].DataDir, "blocks", "*.tmp"))
		if len(unfinished) > 0 {
			s.Chunkds[0].Freeze()
		}
		return len(unfinished) > 0 || len(s.replicas()) > 3
	})
	s.Masters[0].Kill()
	s.Chunkds[0].Kill()
	s.StartServers()
	s.awaitLean(s.liveBytes())
	s.requireFiles()
	s.succeed("fsck", "--deep")

	s.remove(names[:20]...)
	s.Await("the disks are empty", func() bool { return len(s.replicas()) == 0 })
}

func TestFullDisksAreCompacted(t *testing.T) {
	s := prepare(t, cluster.Config{})
	s.limitDisks(24*mib, s.Chunkds...)
	s.StartServers()
	var names []string
	s.session(func(ctx context.Context, c *client.Client) {
		for _, name := range numbered("f", 1000) {
			data := noise(100 * kib)
			if err := c.WriteFile(ctx, name, data, 0o644); err != nil {
				require.ErrorIs(t, err, syscall.ENOSPC)
				break
			}
			s.files[name], names = data, append(names, name)
		}
	})
	require.Less(t, len(names), 1000)
	s.Chunkds[0].Restart()
	s.StartServers()
	s.requireFiles()
	s.remove(names[10:]...)
	s.awaitLean(s.liveBytes())
	s.AwaitStatus("there is room", func(status *pb.ClusterStatus) bool { return status.FreeBytes > 48*mib })
	s.put(4*mib, "more")
	s.requireFiles()
}

func TestSetrepMovesStoredBytes(t *testing.T) {
	s := start(t, cluster.Config{Chunkds: 4})
	s.session(func(ctx context.Context, c *client.Client) { require.NoError(t, c.MkdirAll(ctx, "up/deep", 0o755)) })
	s.put(10*kib, "up/a", "up/deep/b", "down", "same")
	s.put(2*mib, "up/alone")
	s.succeed("setrep", "-r", "4", "/up")
	s.succeed("setrep", "1", "/down")
	s.put(kib, "up/new")
	for name, want := range map[string]int{"up/a": 4, "up/deep/b": 4, "up/alone": 4, "up/new": 4, "down": 1, "same": 3} {
		s.Await(name+" has its copies", func() bool { return len(s.locations(name)[0].Addresses) == want })
	}
	s.requireFiles()
	s.succeed("fsck", "--deep")
	s.refuse("from 1 to 16", "setrep", "0", "/down")
	s.refuse("no such file", "setrep", "2", "/absent")
}
