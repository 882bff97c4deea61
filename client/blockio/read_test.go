package blockio

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/dfs/dfs/chunkd/store"
	"github.com/dfs/dfs/proto/pb"
)

func TestRangesOfAnyAlignment(t *testing.T) {
	for _, tls := range []bool{false, true} {
		c := newCluster(t, 3, tls, Config{})
		whole := slices.Concat(c.write(6, mib, 3*mib).data...)
		random := rand.New(rand.NewPCG(1, 2))
		for _, shape := range []struct{ count, size int }{{1, 3 * mib}, {5, 3 * mib}, {40, 100 * kib}, {2000, 1500}} {
			ranges := make([]Range, shape.count)
			for i := range ranges {
				size := random.IntN(shape.size)
				ranges[i] = Range{Block: 1 + random.Uint64N(2), Offset: random.Uint64N(uint64(3*mib - size + 1)), Buf: make([]byte, size)}
			}
			require.NoError(t, c.newIO().Read(t.Context(), ranges))
			for _, r := range ranges {
				require.True(t, bytes.HasPrefix(whole[(r.Block-1)*3*mib+r.Offset:], r.Buf))
			}
		}
	}
}

func TestScatteredRangesTakeOneRequest(t *testing.T) {
	c := newCluster(t, 3, false, Config{HedgeDelay: time.Hour})
	f := c.write(100, 25*kib, mib)
	c.io.Learn([]*pb.Block{{Id: 2, Replicas: []*pb.Location{c.nodes[2].at, c.nodes[0].at}}})
	c.with(func() { c.away = true })
	require.NoError(t, c.io.Read(t.Context(), f.ranges(t)))
	require.EqualValues(t, 1, c.io.Stats().ReadRequests)
}

func TestReadPassesDeadReplicasOnce(t *testing.T) {
	c := newCluster(t, 3, false, Config{HedgeDelay: time.Hour})
	f := c.write(4, mib, mib)
	c.stop(c.nodes[0])
	c.stop(c.nodes[1])
	io := c.newIO()
	f.check(t, io)
	require.EqualValues(t, 2, io.Stats().Failovers)
}

func TestFrozenReplicasAreHedgedAndRemembered(t *testing.T) {
	c := newCluster(t, 3, true, Config{Silence: time.Hour, HedgeDelay: 50 * time.Millisecond})
	f := c.write(4, mib, mib)
	f.check(t, c.io)
	c.freeze(c.nodes[0])
	c.freeze(c.nodes[1])
	// More readers than there are slots for hedges.
	var group errgroup.Group
	for range 3 * maxHedges {
		group.Go(func() error { return c.io.Read(t.Context(), []Range{{Block: 1, Buf: make([]byte, 100)}}) })
	}
	require.NoError(t, group.Wait())
	f.check(t, c.io)
	require.Subset(t, c.io.avoided.list(), []uint64{1, 2})
	f.check(t, c.newIO())
}

func TestShortCircuitSkipsTheChunkdButNotTheChecksums(t *testing.T) {
	c := newCluster(t, 3, false, Config{})
	f := c.write(1, mib, mib)
	c.cfg.NoShortCircuit = false
	io := c.newIO()
	eventually(t, "a read skips the chunkd", func() bool {
		before := io.Stats()
		f.check(t, io)
		return io.Stats().ReadRequests == before.ReadRequests && io.Stats().ShortCircuitBytes > before.ShortCircuitBytes
	})
	c.rot(c.nodes[0], 1, 4096)
	f.check(t, io)
	require.Positive(t, io.Stats().ChecksumErrors)
}

func TestSlowOnlyReplicaIsOutwaited(t *testing.T) {
	c := newCluster(t, 3, false, Config{})
	f := new(file).append(c.io.NewWriter(1, mib), 1, 100, false)
	f.ranges(t)
	c.nodes[0].onDisk(store.OpRead, func() error { time.Sleep(300 * time.Millisecond); return nil })
	c.cfg.Silence = 100 * time.Millisecond
	f.check(t, c.newIO())
}

func TestChunksComeFromWhicheverReplicaHasThem(t *testing.T) {
	c := newCluster(t, 3, false, Config{})
	f := c.write(1, mib, mib)
	for i, n := range c.nodes {
		for chunk := range 3 {
			if chunk != i {
				c.rot(n, 1, uint64(chunk)*300*kib)
			}
		}
	}
	f.check(t, c.io)
	// The master lists only the replica that nobody has reported.
	c.io.Close()
	c.with(func() { c.corrupt = map[[2]uint64]bool{{1, 1}: true, {1, 2}: true} })
	f.check(t, c.newIO())
}

func TestRotIsReportedAndUnreadableDisksArePassed(t *testing.T) {
	c := newCluster(t, 3, false, Config{HedgeDelay: time.Hour})
	f := c.write(1, 4096, mib)
	c.rot(c.nodes[0], 1, 512)
	c.nodes[1].onDisk(store.OpRead, func() error { return syscall.EIO })
	f.check(t, c.io)
	f.check(t, c.io)
	require.EqualValues(t, 2, c.io.Stats().ChecksumErrors)
	eventually(t, "both are reported", func() (reported bool) {
		c.with(func() { reported = c.corrupt[[2]uint64{1, 1}] && c.corrupt[[2]uint64{1, 2}] })
		return reported
	})
}

func TestEIOOnlyWhenEveryReplicaIsBad(t *testing.T) {
	c := newCluster(t, 3, true, Config{})
	f := c.write(1, 4096, mib)
	c.awaitSeal(1)
	c.rot(c.nodes[0], 1, 512)
	require.NoError(t, c.nodes[1].store.Delete(1))
	c.stop(c.nodes[2])

	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, c.io.Read(ctx, f.ranges(t)), context.DeadlineExceeded)

	done := make(chan error)
	ranges := f.ranges(t)
	go func() { done <- c.io.Read(t.Context(), ranges) }()
	c.start(c.nodes[2])
	require.NoError(t, <-done)
	require.Equal(t, f.data[0], ranges[0].Buf)

	c.rot(c.nodes[2], 1, 512)
	require.NoError(t, c.ReportCorrupt(t.Context(), 1, 2))
	require.ErrorIs(t, c.io.Read(t.Context(), f.ranges(t)), syscall.EIO)
	require.NoError(t, c.io.Read(t.Context(), []Range{{Block: 1, Offset: 1024, Buf: make([]byte, 100)}}))
	require.ErrorIs(t, c.io.Read(t.Context(), []Range{{Block: 1, Offset: 4096, Buf: make([]byte, 1)}}), syscall.EIO)
	require.ErrorIs(t, c.io.Read(t.Context(), []Range{{Block: 1, Offset: 1 << 63, Buf: make([]byte, 1)}}), syscall.EINVAL)
}

func TestStaleLocationsAreRenewed(t *testing.T) {
	c := newCluster(t, 4, false, Config{})
	f := c.write(1, 100, mib)
	c.io.Learn([]*pb.Block{{Id: 1, Replicas: []*pb.Location{c.nodes[3].at, {Node: 77, Address: c.nodes[0].listen}}}})
	f.check(t, c.io)

	for _, n := range c.nodes {
		require.NoError(t, n.store.Delete(1))
	}
	c.with(func() { c.blocks[1] = &pb.Block{Id: 1} })
	require.ErrorIs(t, c.io.Read(t.Context(), f.ranges(t)), syscall.EIO)
	c.with(func() { delete(c.blocks, 1) })
	require.ErrorIs(t, c.io.Read(t.Context(), f.ranges(t)), ErrGone)
}

func TestBlockedReadsEndWithTheirContextOrTheIO(t *testing.T) {
	c := newCluster(t, 3, true, Config{Silence: time.Hour})
	c.write(1, 100, mib).check(t, c.io)
	for _, n := range c.nodes {
		c.freeze(n)
	}
	c.with(func() { c.away = true })
	read := func(ctx context.Context, block uint64) error {
		return c.io.Read(ctx, []Range{{Block: block, Buf: make([]byte, 1)}})
	}
	for block := range uint64(2) {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		require.ErrorIs(t, read(ctx, block), context.DeadlineExceeded)
		cancel()
	}
	time.AfterFunc(20*time.Millisecond, c.io.Close)
	errs := make(chan error)
	go func() { errs <- read(t.Context(), 0) }()
	for _, err := range []error{read(t.Context(), 1), <-errs} {
		require.True(t, errors.Is(err, ErrClosed), err)
	}
}

type watchedContext struct {
	context.Context
	told atomic.Bool
}

func (c *watchedContext) Done() <-chan struct{} {
	c.told.Store(true)
	return nil
}

func TestReadTellsItsContextBeforeItBlocks(t *testing.T) {
	c := newCluster(t, 3, false, Config{})
	ranges := c.write(1, 100, mib).ranges(t)
	ctx := &watchedContext{Context: context.Background()}
	require.NoError(t, c.io.Read(ctx, nil))
	require.False(t, ctx.told.Load())
	require.NoError(t, c.io.Read(ctx, ranges))
	require.True(t, ctx.told.Load())
}
