package upkeep_test

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
)

func TestADeadClientKeepsNoDeletedFile(t *testing.T) {
	for name, afterwards := range map[string]func(*site){
		"under the same leader": func(*site) {},
		"after an election":     func(s *site) { s.Masters[0].Restart() },
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, cluster.Config{})
			s.putApart("f")
			m := s.Mount()
			holder := s.Command("sh", "-c", `exec <"$0"; rm "$0"; exec sleep 600`, m.Path("f"))
			require.NoError(t, holder.Start())
			defer func() { _, _ = holder.Process.Kill(), holder.Wait() }()
			s.Await("the file is deleted", func() bool { return len(probe.Names(t, m.Dir)) == 0 })
			m.Kill()
			afterwards(s)
			s.Await("the disks are empty", func() bool { return len(s.replicas()) == 0 })
		})
	}
}

// The long form outlasts the life of a block, and the 30 terms of a silent session.
func TestOpenFilesOutlastEveryTimer(t *testing.T) {
	s := start(t, cluster.Config{})
	s.session(func(ctx context.Context, c *client.Client) {
		data := noise(200 * kib)
		var files []*client.File
		for _, name := range []string{"named", "deleted"} {
			f, err := c.Create(ctx, name)
			require.NoError(t, err)
			_, err = f.Write(data[:100*kib])
			require.NoError(t, err)
			files = append(files, f)
		}
		s.remove("deleted")
		time.Sleep(sized(15*time.Second, 90*time.Second))
		for _, f := range files {
			_, err := f.Write(data[100*kib:])
			require.NoError(t, err)
			require.NoError(t, f.Sync())
			got := make([]byte, len(data))
			_, err = f.ReadAt(got, 0)
			require.NoError(t, err)
			probe.SameBytes(t, data, got)
			require.NoError(t, f.Close())
		}
		s.files["named"] = data
	})
	s.awaitHealth()
}

func TestAFullMasterRefusesGrowthAndStillDeletes(t *testing.T) {
	s := prepare(t, cluster.Config{})
	s.limitDisks(512*mib, s.Masters...)
	s.StartServers()
	s.putApart("kept", "deleted", "deleted later")
	ballast := filepath.Join(s.Masters[0].DataDir, "ballast")
	s.Shell(`fallocate -l $(($(df -B1 --output=avail master0 | tail -1) - 32 * 1024 * 1024)) "$1"`, ballast)
	create := func(name string) (err error) {
		s.session(func(ctx context.Context, c *client.Client) { err = c.Mkdir(ctx, name, 0o755) })
		return err
	}
	s.Await("the master knows", func() bool { _, err := os.Stat(filepath.Join(s.Masters[0].DataDir, "reserve")); return err != nil })
	require.ErrorIs(t, create("dir"), syscall.ENOSPC)
	s.remove("deleted")

	s.Masters[0].Restart()
	require.ErrorIs(t, create("dir"), syscall.ENOSPC)
	s.remove("deleted later")
	s.awaitThreeCopies()
	s.requireFiles()

	require.NoError(t, os.Remove(ballast))
	s.Await("there is room", func() bool { return create("dir") == nil })
}

func TestWritesDuringARewriteAreKept(t *testing.T) {
	for name, midway := range map[string]func(*site){
		"that ends":      func(*site) {},
		"that is killed": func(s *site) { s.Masters[0].Restart() },
	} {
		t.Run(name, func(t *testing.T) {
			s := prepare(t, cluster.Config{})
			addArgs(s.Chunkds, "--background-rate", "1MiB")
			s.StartServers()
			s.put(3*mib, "db", "filler")
			old := s.closedReplicas()
			s.session(func(ctx context.Context, c *client.Client) {
				f, err := c.OpenFile(ctx, "db", os.O_RDWR, 0)
				require.NoError(t, err)
				s.remove("filler")
				s.awaitCopying(s.Chunkds[0])
				_, err = f.WriteAt([]byte("overwritten"), mib)
				require.NoError(t, err)
				require.NoError(t, f.Sync())
				copy(s.files["db"][mib:], "overwritten")
				midway(s)
				s.awaitDeleted(old)

				got := make([]byte, 3*mib)
				_, err = f.ReadAt(got, 0)
				require.NoError(t, err)
				probe.SameBytes(t, s.files["db"], got)
				require.NoError(t, f.Close())
			})
			s.awaitHealth()
		})
	}
}
