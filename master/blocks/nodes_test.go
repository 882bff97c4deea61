package blocks

import (
	"fmt"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/master/blocks/nodes"
	"github.com/dfs/dfs/proto/pb"
)

func TestANewLeaderServesBeforeAnyReport(t *testing.T) {
	simulate(t, "aaaa", func(c *cluster) {
		c.nodes[3].disconnect()
		c.pass(time.Minute)
		block, pipeline := c.write(3)
		c.elect()

		require.Equal(c.t, idsOf(pipeline...), c.locate(block))
		b, err := c.allocate(outsider, 4)
		require.NoError(c.t, err)
		require.ElementsMatch(c.t, []uint64{1, 2, 3}, nodesOf(b), "the dead node stays dead")
		require.NotZero(c.t, c.m.Usage().Free)
	})
}

func TestANodeMayChangeItsAddress(t *testing.T) {
	simulate(t, "a", func(c *cluster) {
		block, _ := c.write(1)
		c.nodes[0].cutPower()
		c.nodes[0].registration.Address = "0.0.0.0:9"
		c.nodes[0].connect()
		c.pass(time.Second)
		b, err := c.tryLocate(block, outsider)
		require.NoError(c.t, err)
		require.Equal(c.t, "203.0.113.1:9", b.Replicas[0].Address)
	})
}

func TestAPausedMasterDeclaresNobodyDead(t *testing.T) {
	simulate(t, "aaaa", func(c *cluster) {
		c.write(3)
		paused := make(chan struct{})
		c.locked(func() { c.paused = paused })
		for _, n := range c.nodes {
			n.disconnect()
		}
		c.pass(time.Hour)
		close(paused)
		c.pass(2 * time.Second)
		require.Zero(c.t, c.status().MissingBlocks)
		c.connectAll()
		c.pass(time.Minute)
		require.Empty(c.t, c.ran(pb.Task_COPY))
	})
}

func TestAFullReportCorrectsTheMapAndKeepsUnknownBlocks(t *testing.T) {
	simulate(t, "a", func(c *cluster) {
		const count, stranger = 4 * batch, 1 << 40
		for range count {
			c.write(1)
		}
		c.pass(time.Second)
		n := c.nodes[0]
		n.disconnect()
		c.locked(func() {
			for id := uint64(10); id < 10+4*batch; id += 2 { // Clients get even ids.
				delete(n.replicas, id)
			}
			n.replicas[2*count].length = 512
			n.replicas[stranger] = &replica{length: size, synced: size, closed: true}
		})
		n.connect()
		c.pass(time.Hour)

		status := c.status()
		require.EqualValues(c.t, 2*batch+1, status.MissingBlocks)
		require.EqualValues(c.t, 1, status.Nodes[0].UnknownReplicas)
		require.Empty(c.t, c.locate(10))
		require.True(c.t, n.has(stranger))
	})
}

func TestACopiedDirectoryIsRefusedWhileTheOriginalRuns(t *testing.T) {
	simulate(t, "a", func(c *cluster) {
		original, twin := c.nodes[0], c.newNode("a")
		twin.registration.Node, twin.registration.Incarnation = original.id(), 99
		twin.connect()
		err := <-twin.ended
		require.Equal(c.t, codes.PermissionDenied, status.Code(err))
		require.ErrorContains(c.t, err, "already running at 203.0.113.1:7500")
		require.Empty(c.t, original.ended)

		// A successor to a machine that lost power looks the same at first.
		c.locked(func() { original.frozen = true })
		twin.connect()
		c.pass(5 * time.Second)
		require.Empty(c.t, twin.ended)
		require.Equal(c.t, twin.registration.Address, c.status().Nodes[0].Address)
	})
}

func TestOldMetadataDeletesNothingUntilAnOperatorAcceptsIt(t *testing.T) {
	simulate(t, "a", func(c *cluster) {
		n := c.nodes[0]
		b, err := c.allocate(outsider, 1)
		require.NoError(c.t, err)
		restoreOld := c.store.Backup()
		n.put(b.Id, replica{length: size, synced: size, closed: true})
		c.pass(time.Minute)
		restoreNew := c.store.Backup()

		restart := func(restore func()) {
			c.resign()
			restore()
			c.elect()
			n.connect()
			c.pass(time.Second)
		}
		for range 2 {
			restart(restoreOld)
			c.seal(&pb.SealBlock{Block: b.Id})
			c.pass(time.Minute)
			require.True(c.t, n.has(b.Id))
			require.True(c.t, c.status().Nodes[0].DeletionsHeld)
		}
		restoreHeld := c.store.Backup()
		restart(restoreNew)
		require.False(c.t, c.status().Nodes[0].DeletionsHeld)

		restart(restoreHeld)
		require.NoError(c.t, n.change(pb.NodeChange_RESUME, false))
		c.pass(time.Second)
		require.False(c.t, n.has(b.Id))
	})
}

func TestDrainIsDoneOnlyWhenNothingDependsOnTheNode(t *testing.T) {
	simulate(t, "aaa", func(c *cluster) {
		closed, _ := c.write(3)
		open, _ := c.open(3, size)
		leaving := c.nodes[0]
		require.NoError(c.t, leaving.change(pb.NodeChange_DRAIN, false))
		c.pass(time.Minute)
		require.False(c.t, c.status().Nodes[0].Drained, "there is nowhere to go")
		require.Zero(c.t, c.status().UnderReplicatedBlocks)
		require.Equal(c.t, codes.FailedPrecondition, status.Code(leaving.change(pb.NodeChange_REMOVE, true)))

		c.newNode("a").connect()
		c.pass(5 * time.Second)
		require.True(c.t, c.status().Nodes[0].Drained)
		require.Equal(c.t, []uint64{2, 3, 4}, c.intact(closed))
		require.Equal(c.t, []uint64{2, 3, 4}, c.intact(open))

		require.NoError(c.t, leaving.change(pb.NodeChange_REMOVE, false))
		require.Len(c.t, c.status().Nodes, 3)
		leaving.connect()
		require.ErrorContains(c.t, <-leaving.ended, "was removed")
	})
}

func TestMaintenanceIsNotRepairedAround(t *testing.T) {
	simulate(t, "aaaa", func(c *cluster) {
		block, pipeline := c.write(3)
		require.NoError(c.t, pipeline[0].change(pb.NodeChange_MAINTAIN, false))
		b, err := c.allocate(outsider, 4)
		require.NoError(c.t, err)
		require.NotContains(c.t, nodesOf(b), pipeline[0].id())
		pipeline[0].disconnect()
		c.pass(10 * time.Minute)
		require.Empty(c.t, c.ran(pb.Task_COPY))

		require.NoError(c.t, pipeline[0].change(pb.NodeChange_RESUME, false))
		c.pass(time.Minute)
		require.Len(c.t, c.intact(block), 4)
	})
}

func TestRemovingTheLastCopyTakesForceAndCanBeUndone(t *testing.T) {
	simulate(t, "aa", func(c *cluster) {
		block, pipeline := c.write(1)
		n := pipeline[0]
		n.disconnect()
		c.pass(time.Second)
		require.ErrorContains(c.t, n.change(pb.NodeChange_REMOVE, false), "last copy")
		require.NoError(c.t, n.change(pb.NodeChange_REMOVE, true))
		c.pass(time.Second)
		require.Empty(c.t, c.locate(block))

		require.NoError(c.t, n.change(pb.NodeChange_RESUME, false))
		n.connect()
		c.pass(time.Second)
		require.Equal(c.t, idsOf(n), c.locate(block))
		c.requireHealthy()

		_, err := c.m.ChangeNode(c.t.Context(), &pb.NodeChange{Node: "nowhere:1"})
		require.Equal(c.t, codes.NotFound, status.Code(err))
	})
}

func TestAChunkdBesideTheLeaderStaysOnThatHostAfterAnElection(t *testing.T) {
	simulate(t, "", func(c *cluster) {
		loopback := netip.MustParseAddr("127.0.0.1")
		leadOn := func(name, address string, chunkds int) {
			c.elect()
			c.pass(time.Second)
			c.m.table.Local = nodes.Local{loopback, netip.MustParseAddr("fe80::1"), netip.MustParseAddr(address)}
			c.m.config.Members = func() []string { return []string{"m1:7400", "m2:7400", "m3:7400"} }
			for i := range chunkds {
				n := c.newNode("a")
				n.host, n.registration.Address = loopback, fmt.Sprintf("%s:%d", name, 7500+i)
				n.connect()
			}
			c.pass(time.Second)
		}
		leadOn("m1", "203.0.113.101", 1)
		c.nodes[0].disconnect()
		leadOn("m2", "203.0.113.102", 2)
		c.pass(time.Minute)

		_, err := c.allocate(outsider, 2)
		require.ErrorIs(c.t, err, syscall.EAGAIN, "both copies would be on one of two hosts")
		require.Equal(c.t, c.m.table.Host(loopback), c.m.table.Get(2).Host)
	})
}
