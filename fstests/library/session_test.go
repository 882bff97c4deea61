package library_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/proto/pb"
)

// Each of these calls fails, or shows in the log, if it runs twice or not at all.
func TestCallsRunOnceThroughMasterKills(t *testing.T) {
	for _, masters := range []int{1, 3} {
		t.Run(fmt.Sprint(masters, " masters"), func(t *testing.T) {
			t.Parallel()
			c, ctx := cluster.Start(t, cluster.Config{Masters: masters}), t.Context()
			clients := []*client.Client{connect(t, c, client.Config{}), connect(t, c, client.Config{})}
			var rounds [8]int
			var total atomic.Int64
			var stop atomic.Bool
			var workers errgroup.Group
			require.NoError(t, clients[0].WriteFile(ctx, "log", nil, 0o644))
			for w := range rounds {
				workers.Go(func() (err error) {
					for ; err == nil && !stop.Load(); total.Add(1) {
						err = onceOnlyRound(ctx, clients[w%2], fmt.Sprintf("%d.%d", w, rounds[w]))
						rounds[w]++
					}
					stop.Store(true)
					return err
				})
			}
			for range 4 {
				goal := total.Load() + 40
				c.Await("progress", func() bool { return total.Load() > goal || stop.Load() })
				c.Leader().Restart()
			}
			stop.Store(true)
			require.NoError(t, workers.Wait())

			var want []string
			for w, count := range rounds {
				for i := range count {
					want = append(want, fmt.Sprintf("%d.%d", w, i))
				}
			}
			require.ElementsMatch(t, want, strings.Fields(string(must(clients[1].ReadFile(ctx, "log")))))
			require.Len(t, must(clients[0].ReadDir(ctx, "/")), 1)
		})
	}
}

func onceOnlyRound(ctx context.Context, cl *client.Client, name string) error {
	use := func(name string, flag int, text string) error {
		f, err := cl.OpenFile(ctx, name, flag|os.O_WRONLY, 0o644)
		if err != nil {
			return err
		}
		if _, err := f.WriteString(text); err != nil {
			return err
		}
		return f.Close()
	}
	for _, step := range []func() error{
		func() error { return cl.Mkdir(ctx, name, 0o755) },
		func() error { return use(name+"/a", os.O_CREATE|os.O_EXCL, "x") },
		func() error { return cl.Rename(ctx, name+"/a", name+"/b") },
		func() error { return use("log", os.O_APPEND, name+"\n") },
		func() error { return cl.Remove(ctx, name+"/b") },
		func() error { return cl.Remove(ctx, name) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func TestAContextEndsACallDuringAnOutage(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	cl := connect(t, c, client.Config{})
	c.Masters[0].Freeze()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, cl.Mkdir(ctx, "d", 0o755), context.DeadlineExceeded)
	c.Masters[0].Thaw()
	require.ErrorIs(t, cl.Mkdir(t.Context(), "d", 0o755), fs.ErrExist, "the abandoned call still ran")
	require.True(t, must(cl.Stat(t.Context(), "d")).IsDir(), "and the cache knows")
}

func TestAMasterThatLostAnsweredChangesFailsTheirFiles(t *testing.T) {
	t.Parallel()
	c, ctx := cluster.Start(t, cluster.Config{}), t.Context()
	cl, master := connect(t, c, client.Config{}), c.Masters[0]
	f := must(cl.Create(ctx, "f"))
	require.NoError(t, f.Sync())
	master.Kill()
	c.Shell(`cp -a --sparse=always "$1" old`, master.DataDir)
	master.Start()
	require.NoError(t, cl.Mkdir(ctx, "lost", 0o755))
	must(f.WriteString("lost"))
	require.NoError(t, f.Flush())

	master.Kill()
	c.Shell(`rm -r "$1" && mv old "$1"`, master.DataDir)
	master.Start()
	_, err := cl.Stat(ctx, "lost")
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.ErrorContains(t, f.Sync(), "input/output error")
	requireContents(t, cl, "f", nil)
}

func TestSpaceReturnsOnceAnUnlinkedFileIsClosed(t *testing.T) {
	t.Parallel()
	c, ctx, data := cluster.Start(t, cluster.Config{}), t.Context(), noise(5, 3*mib)
	a, b := connect(t, c, client.Config{}), connect(t, c, client.Config{})
	ownBlocks := client.WithLayout(client.Layout{BlockSize: mib})
	require.NoError(t, a.WriteFile(ctx, "open", data, 0o644, ownBlocks))
	require.NoError(t, a.WriteFile(ctx, "closed", data, 0o644, ownBlocks))
	f, listed := must(b.Open(ctx, "open")), must(b.ReadDir(ctx, "/"))
	require.NoError(t, a.Remove(ctx, "open"))
	require.NoError(t, a.Remove(ctx, "closed"))

	c.AwaitStatus("the closed file is freed", func(s *pb.ClusterStatus) bool { return s.Blocks <= 3 })
	_, err := listed[0].Info()
	require.ErrorIs(t, err, fs.ErrNotExist)
	got := make([]byte, len(data))
	must(f.ReadAt(got, 0))
	require.True(t, string(data) == string(got))
	require.NoError(t, f.Close())
	c.Await("the replicas are deleted", func() bool { return len(c.Chunkds[0].Replicas()) == 0 })
}
