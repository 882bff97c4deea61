package blocks

import (
	"context"
	"errors"
	"math"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

func TestAllocationShrinksToTwoCopiesAndThenWaits(t *testing.T) {
	simulate(t, "aaaa", func(c *cluster) {
		c.locked(func() { c.nodes[0].frozen = true })
		c.pass(4 * time.Second)
		b, err := c.allocate(outsider, 3, 2)
		require.NoError(c.t, err)
		require.ElementsMatch(c.t, []uint64{3, 4}, nodesOf(b))

		_, err = c.allocate(outsider, 3, 2, 3)
		require.ErrorIs(c.t, err, syscall.EAGAIN)
		b, err = c.allocate(outsider, 1, 2, 3)
		require.NoError(c.t, err)
		require.Equal(c.t, []uint64{4}, nodesOf(b))

		for _, replication := range []uint32{0, MaxReplication + 1} {
			_, err = c.allocate(outsider, replication)
			require.ErrorIs(c.t, err, syscall.EINVAL)
		}
	})
}

func TestTwoCopiesNeedTwoHostsWhereThereAreTwo(t *testing.T) {
	simulate(t, "a", func(c *cluster) {
		twin := c.newNode("a")
		twin.registration.Address = c.nodes[0].host.String() + ":7501"
		twin.connect()
		c.pass(time.Second)
		_, err := c.allocate(outsider, 3)
		require.NoError(c.t, err)

		c.newNode("a").connect()
		c.pass(time.Second)
		_, err = c.allocate(outsider, 3, 3)
		require.ErrorIs(c.t, err, syscall.EAGAIN)
	})
}

func TestFullChunkdsGiveENOSPC(t *testing.T) {
	simulate(t, "aaa", func(c *cluster) {
		c.locked(func() { c.nodes[0].capacity, c.nodes[1].capacity = 1000, 1000 })
		c.pass(time.Second)
		_, err := c.allocate(outsider, 3, 1)
		require.ErrorIs(c.t, err, syscall.ENOSPC)
		require.EqualValues(c.t, 1<<40+2000, c.m.Usage().Free)
	})
}

func TestLoopbackChunkdsServeOnlyTheirOwnHost(t *testing.T) {
	simulate(t, "", func(c *cluster) {
		loopback := netip.MustParseAddr("127.0.0.1")
		for _, address := range []string{"127.0.0.1:7501", "[::]:7502"} {
			n := c.newNode("")
			n.host, n.registration.Address = loopback, address
			n.connect()
		}
		c.pass(time.Second)
		b, err := c.allocate(loopback, 3)
		require.NoError(c.t, err)

		_, allocateErr := c.allocate(outsider, 3)
		_, locateErr := c.tryLocate(b.Id, outsider)
		for _, err := range []error{allocateErr, locateErr} {
			require.ErrorIs(c.t, err, syscall.EHOSTUNREACH)
			require.Regexp(c.t, `127\.0\.0\.1:750.*--advertise`, err.Error())
		}
	})
}

func TestReadersGetTheNearestReplicaFirstAndSilentOnesLast(t *testing.T) {
	simulate(t, "abb", func(c *cluster) {
		block, _ := c.write(3)
		b, err := c.tryLocate(block, c.nodes[2].host)
		require.NoError(c.t, err)
		require.Equal(c.t, []uint64{3, 2, 1}, nodesOf(b))

		c.nodes[2].disconnect()
		c.pass(time.Minute)
		b, err = c.tryLocate(block, c.nodes[2].host)
		require.NoError(c.t, err)
		require.Equal(c.t, []uint64{2, 1, 3}, nodesOf(b))
	})
}

func (c *cluster) admit(session, block, end uint64) error {
	return c.try(func(tx kv.Txn) error { return c.m.Admit(tx, session, block, end, 0) })
}

func TestCommitsAreCheckedAgainstOwnerAndSealedLength(t *testing.T) {
	simulate(t, "aaa", func(c *cluster) {
		block, _ := c.open(3, 0)
		require.ErrorIs(c.t, c.admit(session+1, block, 1), syscall.EBADF)
		require.ErrorIs(c.t, c.admit(session, block+1, 1), syscall.EBADF)

		c.seal(&pb.SealBlock{Block: block, Length: size + 512})
		c.seal(&pb.SealBlock{Block: block, Length: 2 * size})
		require.NoError(c.t, c.admit(session, block, size+512))
		require.ErrorIs(c.t, c.admit(session, block, size+513), syscall.EBADF)

		for range 2 {
			require.NoError(c.t, c.try(func(tx kv.Txn) error { return c.m.Release(tx, session, block) }))
		}
		require.ErrorIs(c.t, c.admit(session, block, 1), syscall.EBADF)
	})
}

func TestALapsedWriterIsFenced(t *testing.T) {
	simulate(t, "aaa", func(c *cluster) {
		block, pipeline := c.open(3, 0)
		unused, err := c.allocate(outsider, 3)
		require.NoError(c.t, err)
		c.do(func(tx kv.Txn) { c.m.Reclaim(tx, session) })
		require.ErrorIs(c.t, c.admit(session, block, 1), syscall.EBADF)
		c.pass(5 * time.Second)

		c.locked(func() {
			for _, n := range pipeline {
				require.True(c.t, n.replicas[block].closed)
			}
		})
		b, err := c.tryLocate(block, outsider)
		require.NoError(c.t, err)
		require.EqualValues(c.t, 2, b.Stamp)
		_, err = c.tryLocate(unused.Id, outsider)
		require.ErrorIs(c.t, err, syscall.ENOENT)
		c.requireHealthy()
	})
}

func TestACleanCloseCostsNoTask(t *testing.T) {
	simulate(t, "aaa", func(c *cluster) {
		c.write(3)
		c.pass(2 * time.Minute)
		c.requireHealthy()
		c.locked(func() { require.Len(c.t, c.tasks, 3, "one full report each") })
	})
}

func TestADiscardedTransactionDeletesNothing(t *testing.T) {
	simulate(t, "aaa", func(c *cluster) {
		block, _ := c.write(3)
		require.Error(c.t, c.try(func(tx kv.Txn) error {
			c.m.Reference(tx, block, inode, -size)
			return errors.New("discarded")
		}))
		c.do(func(tx kv.Txn) {
			c.m.Reference(tx, block, inode, -size)
			c.m.Reference(tx, block, inode+1, 10)
		})
		c.pass(time.Minute)
		require.Len(c.t, c.intact(block), 3)
	})
}

func TestDeletionWaitsForReleaseDelayAndDurability(t *testing.T) {
	simulate(t, "aaa", func(c *cluster) {
		block, _ := c.open(3, size)
		c.unlink(block)
		c.pass(time.Hour)
		require.Len(c.t, c.intact(block), 3, "it still belongs to its session")

		c.seal(&pb.SealBlock{Block: block, Length: size, Release: true})
		c.pass(2 * time.Second)
		require.Len(c.t, c.locate(block), 3)

		resume := c.store.StallLog()
		c.pass(2 * time.Second)
		require.Len(c.t, c.intact(block), 3)
		resume()
		c.pass(time.Second)
		require.Empty(c.t, c.intact(block))
		c.do(func(tx kv.Txn) { require.EqualValues(c.t, uint64(math.MaxUint64), c.m.Synced(tx, block)) })
	})
}

func TestDeletionReachesANodeThatWasDown(t *testing.T) {
	simulate(t, "aaa", func(c *cluster) {
		var blocks []uint64
		for range 2*batch + 1 {
			block, _ := c.write(3)
			blocks = append(blocks, block)
		}
		c.nodes[0].disconnect()
		for _, block := range blocks {
			c.unlink(block)
		}
		c.pass(time.Minute)
		c.elect()
		c.connectAll()
		c.pass(time.Second)
		for _, block := range blocks {
			require.Empty(c.t, c.intact(block))
		}
		require.Zero(c.t, c.status().Blocks)
		require.Zero(c.t, c.status().Nodes[0].UnknownReplicas)
	})
}

func (c *cluster) sync(block uint64) error {
	return c.m.Sync(context.Background(), []*pb.BlockMark{{Block: block, Length: size}, {Block: 999, Length: 1}})
}

func (c *cluster) synced(block uint64) (synced uint64) {
	c.do(func(tx kv.Txn) { synced = c.m.Synced(tx, block) })
	return synced
}

func TestHeartbeatsRaiseTheSyncedLengthOnceTwoReplicasHaveIt(t *testing.T) {
	simulate(t, "aaa", func(c *cluster) {
		block, pipeline := c.open(3, 0)
		pipeline[0].put(block, replica{length: size, synced: size})
		c.pass(time.Second)
		require.Zero(c.t, c.synced(block))
		pipeline[1].put(block, replica{length: size, synced: 512})
		c.pass(time.Second)
		require.EqualValues(c.t, 512, c.synced(block))
	})
}

func TestSyncDoesNotWaitForAFrozenReplica(t *testing.T) {
	simulate(t, "aaa", func(c *cluster) {
		block, pipeline := c.open(3, 0)
		c.locked(func() { pipeline[0].frozen = true })
		start := time.Now()
		require.NoError(c.t, c.sync(block))
		require.Equal(c.t, start, time.Now())
		require.EqualValues(c.t, size, c.synced(block))
	})
}

func TestSyncWaitsThroughAnOutage(t *testing.T) {
	simulate(t, "aaa", func(c *cluster) {
		block, pipeline := c.open(3, 0)
		for _, n := range pipeline {
			n.disconnect()
		}
		done := make(chan error, 1)
		go func() { done <- c.sync(block) }()
		c.pass(time.Minute)
		require.Empty(c.t, done)
		pipeline[1].connect()
		require.NoError(c.t, <-done)
	})
}

func TestSyncOfLostBytesIsEIO(t *testing.T) {
	simulate(t, "aaa", func(c *cluster) {
		block, pipeline := c.open(3, 512)
		for _, n := range pipeline {
			n.cutPower()
			n.connect()
		}
		require.ErrorIs(c.t, c.sync(block), syscall.EIO)
	})
}
