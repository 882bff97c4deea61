package blocks

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

func (c *cluster) reportCorrupt(block uint64, nodes ...*chunkd) {
	c.do(func(tx kv.Txn) {
		for _, n := range nodes {
			c.m.ReportCorrupt(tx, &pb.ReportCorrupt{Block: block, Node: n.id()})
		}
	})
}

func TestADeadNodeIsRepairedAroundAndTrimmedOnReturn(t *testing.T) {
	simulate(t, "aaaa", func(c *cluster) {
		block, pipeline := c.write(3)
		c.pass(time.Second)
		pipeline[0].disconnect()
		c.pass(28 * time.Second)
		require.Empty(c.t, c.ran(pb.Task_COPY))
		c.pass(4 * time.Second)
		require.Len(c.t, c.intact(block), 4)
		c.requireHealthy()

		pipeline[0].connect()
		c.pass(2 * time.Second)
		require.Len(c.t, c.ran(pb.Task_VERIFY), 3)
		require.Len(c.t, c.intact(block), 3)
		require.ElementsMatch(c.t, c.intact(block), c.locate(block))
	})
}

func TestTheBlocksOfAFailedDiskAreCopiedAtOnce(t *testing.T) {
	simulate(t, "aaa", func(c *cluster) {
		block, pipeline := c.write(3)
		c.pass(time.Second)
		c.locked(func() {
			delete(pipeline[0].replicas, block)
			pipeline[0].changed[block] = true
		})
		c.pass(time.Second)
		require.Len(c.t, c.intact(block), 3)
	})
}

func TestTheMostEndangeredBlocksGoFirst(t *testing.T) {
	simulate(t, "aaa", func(c *cluster) {
		var endangered []uint64
		for i := range 60 {
			block, _ := c.write(3)
			if i >= 40 {
				c.locked(func() { delete(c.nodes[1].replicas, block) })
				endangered = append(endangered, block)
			}
		}
		c.pass(time.Second)
		require.NoError(c.t, c.nodes[1].change(pb.NodeChange_MAINTAIN, false))
		c.nodes[1].connect()
		c.nodes[0].disconnect()
		c.pass(time.Minute)
		require.EqualValues(c.t, 60, c.status().UnderReplicatedBlocks)

		c.newNode("a").connect()
		c.pass(5 * time.Second)
		copies := c.ran(pb.Task_COPY)
		require.Len(c.t, copies, 60)
		require.Subset(c.t, copies[:len(endangered)], endangered[:len(endangered)-2*maxTransfers])
	})
}

func TestAChunkdTakesPartInFewTransfersAtOnce(t *testing.T) {
	crew, release := newCrew(), make(chan struct{})
	start := func(block uint64, nodes ...uint64) bool {
		return crew.start(block, nodes, func() error { <-release; return nil }, func(int) {})
	}
	for block := range uint64(maxTransfers) {
		require.True(t, start(block, 1))
	}
	require.False(t, start(100, 2, 1))
	require.False(t, start(0, 2), "the block is in repair")
	require.True(t, start(100, 2))
	close(release)
	crew.wait()
	require.True(t, crew.idle())
}

func TestAShortReplicaIsNotReadAndIsReplaced(t *testing.T) {
	simulate(t, "aaaa", func(c *cluster) {
		block, pipeline := c.open(3, 0)
		failed := pipeline[1]
		failed.disconnect()
		failed.put(block, replica{length: 512})
		c.seal(&pb.SealBlock{Block: block, Length: size, Failed: idsOf(failed), Release: true})
		require.NotContains(c.t, c.locate(block), failed.id())
		c.pass(time.Second)
		require.Len(c.t, c.intact(block), 3)

		failed.connect()
		c.pass(2 * time.Second)
		require.False(c.t, failed.has(block))
		c.requireHealthy()
	})
}

func TestACorruptReplicaIsMendedInPlace(t *testing.T) {
	simulate(t, "aaa", func(c *cluster) {
		block, pipeline := c.open(3, size)
		pipeline[0].rot(block, 1)
		resume := make(chan struct{})
		c.locked(func() { c.paused = resume })
		c.reportCorrupt(block, pipeline[0])
		require.Equal(c.t, idsOf(pipeline[1:]...), c.locate(block))
		close(resume)
		c.pass(2 * time.Second)
		require.Len(c.t, c.intact(block), 3)
		require.Len(c.t, c.locate(block), 3)
		c.requireHealthy()
	})
}

func TestReplicasRottenInDifferentPlacesAreRebuilt(t *testing.T) {
	simulate(t, "aaa", func(c *cluster) {
		block, pipeline := c.write(3)
		for i, n := range pipeline {
			n.rot(block, 1<<i)
		}
		c.reportCorrupt(block, pipeline...)
		c.pass(2 * time.Second)
		require.Len(c.t, c.intact(block), 3)
		c.requireHealthy()
	})
}

func TestTheLastCopiesSurviveCorruptReports(t *testing.T) {
	simulate(t, "aaaa", func(c *cluster) {
		block, pipeline := c.write(3)
		for _, n := range pipeline {
			n.rot(block, 1)
		}
		c.reportCorrupt(block, pipeline...)
		c.pass(time.Hour)
		require.Equal(c.t, idsOf(pipeline...), c.locate(block), "their other chunks are good")
		require.Empty(c.t, c.ran(pb.Task_DELETE))
		require.EqualValues(c.t, 1, c.status().MissingBlocks)
		require.Less(c.t, len(c.ran(pb.Task_COPY)), 100, "attempts back off")
	})
}

func TestTrimmingNeverKeepsARottenCopyInPlaceOfAGoodOne(t *testing.T) {
	simulate(t, "aaaa", func(c *cluster) {
		block, pipeline := c.write(3)
		c.pass(time.Second)
		pipeline[0].disconnect()
		c.pass(time.Minute)
		for _, n := range c.nodes {
			if n != pipeline[0] {
				n.rot(block, 1)
			}
		}
		c.locked(func() { pipeline[0].capacity = 10 * size }) // The fullest is the first to go.
		pipeline[0].connect()
		c.pass(time.Minute)
		require.Len(c.t, c.intact(block), 3)
		c.requireHealthy()
	})
}

func TestAnOrderToTrimIsTakenBackIfTheOtherCopiesAreLost(t *testing.T) {
	simulate(t, "aa", func(c *cluster) {
		block, pipeline := c.write(1)
		keeper, surplus := pipeline[0], c.nodes[2-pipeline[0].id()]
		c.locked(func() { surplus.capacity = 10 * size })
		c.pass(time.Second)
		resume := c.store.StallLog()
		surplus.put(block, replica{length: size, synced: size, closed: true})
		c.pass(time.Second)
		require.Equal(c.t, idsOf(keeper), c.locate(block))
		surplus.disconnect()
		keeper.disconnect()
		resume()
		c.pass(time.Minute)

		surplus.connect()
		c.pass(time.Minute)
		require.Equal(c.t, surplus.id(), c.locate(block)[0])
		c.requireHealthy()
	})
}

func TestANewRackGetsACopyOfEveryBlock(t *testing.T) {
	simulate(t, "aaa", func(c *cluster) {
		block, _ := c.write(3)
		c.newNode("b").connect()
		c.pass(5 * time.Second)
		require.Len(c.t, c.intact(block), 3)
		require.Contains(c.t, c.intact(block), uint64(4))
		c.requireHealthy()
	})
}

func TestRebalancingConvergesAndStops(t *testing.T) {
	simulate(t, "aaa", func(c *cluster) {
		for range 80 {
			c.write(3)
		}
		for range 2 {
			c.newNode("a")
		}
		c.locked(func() {
			for _, n := range c.nodes {
				n.capacity = 100 * size
			}
		})
		c.connectAll()
		c.pass(5 * time.Minute)

		var counts []int
		c.locked(func() {
			for _, n := range c.nodes {
				counts = append(counts, len(n.replicas))
			}
		})
		require.LessOrEqual(c.t, slices.Max(counts)-slices.Min(counts), 10)
		c.requireHealthy()
		copies := len(c.ran(pb.Task_COPY))
		require.LessOrEqual(c.t, copies, 2*48+10, "few blocks move twice")
		c.pass(10 * time.Minute)
		require.Len(c.t, c.ran(pb.Task_COPY), copies)
	})
}

// dropInSteps makes each file give up its tail in two transactions.
func (c *cluster) dropInSteps() {
	c.store.Drop = func(tx kv.Txn, ino, block, length uint64) bool {
		excess := int64(ledger.Files(block).Get(tx, ino) - length)
		c.m.Reference(tx, block, ino, -min(excess, size/2))
		return excess <= size/2
	}
}

func TestAPowerCutDropsOnlyTheTailThatNobodyHas(t *testing.T) {
	simulate(t, "aaa", func(c *cluster) {
		c.dropInSteps()
		block, pipeline := c.open(3, 512)
		c.do(func(tx kv.Txn) { c.m.Reference(tx, block, inode+1, size) })
		pipeline[2].put(block, replica{length: size, synced: 2048})
		for _, n := range pipeline {
			n.cutPower()
		}
		c.elect()
		pipeline[0].connect()
		pipeline[1].connect()
		c.seal(&pb.SealBlock{Block: block, Length: size})
		requireUse := func(bytes uint64) {
			c.do(func(tx kv.Txn) {
				require.Equal(c.t, []ledger.Entry{{ID: inode, Number: bytes}, {ID: inode + 1, Number: bytes}}, ledger.Files(block).Page(tx, 0, 9))
			})
		}
		c.pass(10 * time.Minute)
		requireUse(size)

		pipeline[2].connect()
		c.pass(5 * time.Second)
		requireUse(2048)
		require.ErrorIs(c.t, c.admit(session, block, 2049), syscall.EBADF)
		require.GreaterOrEqual(c.t, c.synced(block), uint64(size), "no fsync may wait for the dropped bytes")
		require.Len(c.t, c.locate(block), 3)
		c.requireHealthy()
	})
}

func TestLossBelowTheSyncedLengthIsMissingAndNeverACut(t *testing.T) {
	simulate(t, "aa", func(c *cluster) {
		c.store.Drop = func(kv.Txn, uint64, uint64, uint64) bool { c.t.Error("a tail was dropped"); return true }
		block, pipeline := c.write(2)
		for _, n := range pipeline {
			n.put(block, replica{length: 512, synced: 512, closed: true})
		}
		c.pass(time.Minute)
		require.EqualValues(c.t, 1, c.status().MissingBlocks)
		require.Len(c.t, c.locate(block), 2)
	})
}

// One fault at a time, with time to heal, must never cost a block, whatever the
// elections and deletions in between.
func TestRandomFaultsHeal(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			simulate(t, "aabbc", func(c *cluster) {
				random := rand.New(rand.NewPCG(seed, 0))
				var live, deleted []uint64
				for range 20 {
					for range 3 {
						block, _ := c.write(uint32(2 + random.IntN(2)))
						live = append(live, block)
					}
					c.unlink(live[0])
					live, deleted = live[1:], append(deleted, live[0])
					c.injure(random, c.nodes[random.IntN(len(c.nodes))], live)
					for _, block := range live {
						require.GreaterOrEqual(c.t, len(c.intact(block)), 2)
						require.ElementsMatch(c.t, c.intact(block), c.locate(block))
					}
					c.requireHealthy()
				}
				for _, block := range deleted {
					require.Empty(c.t, c.intact(block))
				}
			})
		})
	}
}

// injure brings one fault on a node, ends it, and lets the cluster heal.
func (c *cluster) injure(random *rand.Rand, n *chunkd, blocks []uint64) {
	switch random.IntN(4) {
	case 0:
		n.cutPower()
	case 1:
		n.disconnect()
		c.locked(func() { clear(n.replicas) })
	case 2:
		require.NoError(c.t, n.change(pb.NodeChange_DRAIN, false))
	case 3:
		for _, block := range blocks {
			if n.has(block) && random.IntN(2) == 0 {
				n.put(block, replica{length: size, synced: size, closed: true, rotten: 1, noticed: true})
			}
		}
	}
	time.Sleep(time.Duration(random.IntN(80)) * time.Second / 2) // It may end in the middle of a repair.
	if random.IntN(2) == 0 {
		c.elect()
	}
	require.NoError(c.t, n.change(pb.NodeChange_RESUME, false))
	c.connectAll()
	c.pass(15 * time.Second)
}
