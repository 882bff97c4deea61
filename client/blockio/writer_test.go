package blockio

import (
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/chunkd/store"
	"github.com/dfs/dfs/internal/trust"
)

func TestStreamFillsBlocksOnEveryReplica(t *testing.T) {
	for _, tls := range []bool{false, true} {
		c := newCluster(t, 3, tls, Config{})
		f := c.write(10, mib, 4*mib)
		f.check(t, c.newIO())
		for i, r := range f.ranges(t) {
			require.EqualValues(t, []int{1 + i/4, i % 4 * mib}, []int{int(r.Block), int(r.Offset)})
		}
		for block, length := range map[uint64]uint64{1: 4 * mib, 2: 4 * mib, 3: 2 * mib} {
			seal := c.awaitSeal(block)
			require.Equal(t, length, seal.GetLength())
			require.Empty(t, seal.GetFailed())
			for _, n := range c.nodes {
				replica, _ := n.store.Get(block)
				require.True(t, replica.Finalized)
				require.Equal(t, length, replica.Length)
				require.NoError(t, n.server.Verify(t.Context(), block))
			}
		}
	}
}

func TestConcurrentPiecesOfAnySizeShareBlocks(t *testing.T) {
	c := newCluster(t, 3, false, Config{})
	w := c.io.NewWriter(3, 2*mib)
	sizes := []int{0, 1, 511, 512, 513, 4096, 30 * kib, inlineLimit, inlineLimit + 1, 255 * kib, mib - 1}
	files := make([]file, len(sizes))
	var group sync.WaitGroup
	for i, size := range sizes {
		group.Go(func() {
			for round := range 4 {
				<-files[i].append(w, 2, size, round == 2).pieces[round].Done()
			}
		})
	}
	group.Wait()
	for _, f := range files {
		f.check(t, c.io)
	}
	require.EqualValues(t, 8*len(sizes), c.io.Stats().PacketsSent)
}

func TestSyncedPiecesSyncAllReplicasAtOnce(t *testing.T) {
	c := newCluster(t, 3, false, Config{})
	var all sync.WaitGroup
	all.Add(3)
	for _, n := range c.nodes {
		arrive := sync.OnceFunc(all.Done)
		n.onDisk(store.OpSync, func() error { arrive(); all.Wait(); return nil })
	}
	placed, err := c.io.NewWriter(3, mib).Append([]byte("line\n"), true).Result()
	require.NoError(t, err)
	require.EqualValues(t, 512, placed.Synced)
	for _, n := range c.nodes {
		replica, _ := n.store.Get(placed.Block)
		require.EqualValues(t, 512, replica.Synced)
	}
}

func TestBlockIsReleasedAfterItsPieces(t *testing.T) {
	c := newCluster(t, 3, false, Config{})
	f := c.write(2, 100, mib)
	require.False(t, c.awaitSeal(1).GetRelease())
	f.pieces[0].Release()
	f.pieces[0].Release()
	require.Equal(t, 1, f.pieces[1].holder.held)
	f.pieces[1].Release()
	eventually(t, "released", func() (released bool) {
		c.with(func() { released = c.released[1] })
		return released
	})
}

func TestWriteSurvivesTheLossOfAnyNode(t *testing.T) {
	faults := map[string]func(*cluster, *node){
		"killed":      (*cluster).stop,
		"frozen":      (*cluster).freeze,
		"failed disk": func(_ *cluster, n *node) { n.onDisk(store.OpWrite, func() error { return syscall.EIO }) },
	}
	for name, fault := range faults {
		for victim := range 3 {
			t.Run(fmt.Sprint(name, victim), func(t *testing.T) {
				t.Parallel()
				c := newCluster(t, 3+victim%2, name == "frozen", Config{Silence: silence})
				w := c.io.NewWriter(3, 64*mib)
				f := new(file).append(w, 2, 1024, true)
				f.ranges(t)
				fault(c, c.nodes[victim])
				f.append(w, 6, 300*kib, false).check(t, c.io)
				seal := c.awaitSeal(1)
				require.Equal(t, []uint64{uint64(victim + 1)}, seal.GetFailed())
				require.Equal(t, []uint64{2048, 2048}, []uint64{seal.GetLength(), seal.GetSynced()})
			})
		}
	}
}

func TestFailedSetUpNamesTheFirstBadLink(t *testing.T) {
	for victim := range 3 {
		t.Run(fmt.Sprint(victim), func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 4, true, Config{Silence: silence})
			c.freeze(c.nodes[victim])
			c.write(1, 100, mib).check(t, c.io)
			seal := c.awaitSeal(1)
			require.Equal(t, []uint64{uint64(victim + 1)}, seal.GetFailed())
			require.Zero(t, seal.GetLength())
			require.True(t, seal.GetRelease())
		})
	}
}

func TestSlowDiskIsNotADeadNode(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, false, Config{Silence: silence})
	slow := sync.OnceFunc(func() { time.Sleep(2 * silence) })
	c.nodes[1].onDisk(store.OpWrite, func() error { slow(); return nil })
	c.write(12, mib, 64*mib)
	require.Zero(t, c.io.Stats().Recoveries)
}

func TestWindowBoundsWhatIsSent(t *testing.T) {
	c := newCluster(t, 3, false, Config{})
	w := c.io.NewWriter(3, 64*mib)
	f := new(file).append(w, 1, 0, false)
	f.ranges(t)
	proceed := make(chan struct{})
	c.nodes[2].onDisk(store.OpWrite, func() error { <-proceed; return nil })
	f.append(w, 12, mib, false)
	sent := c.io.Stats().BytesWritten
	close(proceed)
	require.EqualValues(t, windowBytes, sent)
	f.check(t, c.io)
}

func TestShortPipelineGivesWayToAFullOne(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, false, Config{Shun: 50 * time.Millisecond, IdleClose: 400 * time.Millisecond, BlockAge: 400 * time.Millisecond})
	c.nodes[2].onDisk(store.OpOpen, func() error { return syscall.EMFILE })
	w := c.io.NewWriter(3, 64*mib)
	new(file).append(w, 1, 10, false).check(t, c.io)
	c.nodes[2].disk.Store(nil)
	eventually(t, "a block on the third node", func() bool {
		placed, _ := w.Append([]byte("x"), false).Result()
		_, ok := c.nodes[2].store.Get(placed.Block)
		return ok
	})
}

func TestIdleBlockIsClosed(t *testing.T) {
	c := newCluster(t, 3, false, Config{IdleClose: 40 * time.Millisecond})
	w := c.io.NewWriter(3, mib)
	f := new(file).append(w, 1, 10, false)
	require.Empty(t, c.awaitSeal(f.ranges(t)[0].Block).GetFailed())
	f.append(w, 1, 10, false).check(t, c.io)
	require.NotEqual(t, f.ranges(t)[0].Block, f.ranges(t)[1].Block)
}

func TestNextBlockIsOpenedAheadAndAbandonedIfUnused(t *testing.T) {
	c := newCluster(t, 3, false, Config{})
	w := c.io.NewWriter(3, mib)
	new(file).append(w, 1, 900*kib, false).ranges(t)
	eventually(t, "a second block", func() bool { return c.io.Stats().Blocks == 2 })
	w.Close()
	require.Zero(t, c.awaitSeal(2).GetLength())
	require.True(t, c.awaitSeal(2).GetRelease())
}

func TestBlockTakenByTheMasterBlamesNobody(t *testing.T) {
	c := newCluster(t, 3, false, Config{})
	w := c.io.NewWriter(3, mib)
	f := new(file).append(w, 1, 10, false)
	w.Abandon(f.ranges(t)[0].Block)
	require.EqualValues(t, 2, f.append(w, 1, 10, false).ranges(t)[1].Block)
	_, err := c.nodes[1].store.Seal(2, 5)
	require.NoError(t, err)
	require.EqualValues(t, 3, f.append(w, 1, 10, false).ranges(t)[2].Block)
	require.Empty(t, c.awaitSeal(1).GetFailed())
	require.Empty(t, c.awaitSeal(2).GetFailed())
	f.check(t, c.io)
}

func TestRestartedNodesAreNotBlamedForOldConnections(t *testing.T) {
	c := newCluster(t, 3, true, Config{})
	f := c.write(1, 100, mib)
	c.awaitSeal(1)
	c.stop(c.nodes[0])
	c.start(c.nodes[0])
	f.check(t, c.io)
	c.awaitSeal(c.write(1, 100, mib).ranges(t)[0].Block)
	c.stop(c.nodes[1])
	c.start(c.nodes[1])
	c.write(1, 100, mib)
	require.Zero(t, c.io.Stats().Recoveries+c.io.Stats().Failovers)
}

func TestWriteWaitsForEnoughNodes(t *testing.T) {
	c := newCluster(t, 2, false, Config{})
	var attempts atomic.Int32
	c.nodes[1].onDisk(store.OpOpen, func() error {
		if attempts.Add(1) < 3 {
			return syscall.EMFILE
		}
		return nil
	})
	c.write(1, 100, mib).check(t, c.io)
	require.EqualValues(t, 2, c.io.Stats().Recoveries)
}

func TestALongWaitForNodesIsLogged(t *testing.T) {
	c := newCluster(t, 1, false, Config{})
	logged := test.NewLocal(c.cfg.Log.(*logrus.Logger))
	c.io.NewWriter(3, mib).Append([]byte("x"), false)
	eventually(t, "the wait is logged", func() bool { return logged.LastEntry() != nil })
	require.Equal(t, "writes wait for more chunkds", logged.LastEntry().Message)
}

func TestLastingErrorsFailThePieces(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2, false, Config{})
	result := func(io *IO, data []byte) error {
		w := io.NewWriter(3, mib)
		defer w.Close()
		_, err := w.Append(data, false).Result()
		return err
	}
	require.ErrorIs(t, result(c.io, make([]byte, MaxPiece+1)), syscall.EINVAL)

	c.with(func() { c.refusal = syscall.ENOSPC })
	require.ErrorIs(t, result(c.io, []byte("x")), syscall.ENOSPC)
	c.with(func() { c.refusal = nil })

	c.nodes[1].onDisk(store.OpWrite, func() error { return syscall.ENOSPC })
	require.ErrorIs(t, result(c.io, []byte("x")), syscall.ENOSPC, "the master has not heard of it")
	c.nodes[1].disk.Store(nil)
	require.NoError(t, result(c.io, []byte("x")))

	c.cfg.Key = trust.NewKey()
	require.ErrorContains(t, result(c.newIO(), []byte("x")), "key")
}

func TestCloseFailsPiecesWithEverythingAway(t *testing.T) {
	c := newCluster(t, 3, true, Config{Silence: time.Hour})
	w := c.io.NewWriter(3, 64*mib)
	new(file).append(w, 1, 10, false).ranges(t)
	c.freeze(c.nodes[0])
	c.with(func() { c.away = true })
	f := new(file).append(w, 12, mib, false).append(c.io.NewWriter(3, mib), 1, 10, false)
	c.io.Close()
	for _, p := range f.append(w, 1, 10, false).pieces {
		_, err := p.Result()
		require.ErrorIs(t, err, ErrClosed)
	}
}
