package blocks

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/netip"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/dfs/dfs/master/blocks/blockstest"
	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	session = 7
	inode   = 100
	size    = 1 << 20
)

var outsider = netip.MustParseAddr("203.0.113.200")

// cluster is a Manager with default timeouts among simulated chunkds, on
// synctest's clock. No address in it is ever dialled.
type cluster struct {
	t      *testing.T
	store  *blockstest.Host
	m      *Manager
	resign func()
	nodes  []*chunkd

	mu    sync.Mutex
	tasks []*pb.Task
	// paused is closed when the master goes on.
	paused chan struct{}
}

// simulate runs a test on one chunkd for each letter of racks, each on its own host.
func simulate(t *testing.T, racks string, test func(*cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t, store: blockstest.NewHost(1)}
		c.elect()
		defer func() {
			c.resign()
			for _, n := range c.nodes {
				n.disconnect()
			}
		}()
		for _, rack := range racks {
			c.newNode(string(rack)).connect()
		}
		c.pass(time.Second)
		test(c)
		c.checkIndexes()
	})
}

type pausable struct {
	*blockstest.Host
	c *cluster
}

func (p pausable) Update(change func(kv.Txn) error) (uint64, error) {
	var paused chan struct{}
	if p.c.locked(func() { paused = p.c.paused }); paused != nil {
		<-paused
	}
	return p.Host.Update(change)
}

// elect starts a new reign, which no chunkd attends yet.
func (c *cluster) elect() {
	if c.resign != nil {
		c.resign()
	}
	log := logrus.New()
	log.SetOutput(io.Discard)
	m, err := New(pausable{c.store, c}, Config{Log: log, Syncer: c})
	require.NoError(c.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() { m.Run(ctx); close(done) }()
	c.m, c.resign = m, func() { cancel(); <-done; synctest.Wait() }
}

func (c *cluster) connectAll() {
	for _, n := range c.nodes {
		n.connect()
	}
}

func (c *cluster) newNode(rack string) *chunkd {
	id := uint64(len(c.nodes) + 1)
	n := &chunkd{
		cluster: c, host: netip.AddrFrom4([4]byte{203, 0, 113, byte(id)}), capacity: 1 << 40,
		replicas: map[uint64]*replica{}, changed: map[uint64]bool{},
	}
	n.registration = &pb.Registration{
		Cluster: 1, Node: id, Address: fmt.Sprintf("%s:7500", n.host), Rack: rack,
		Disks: []*pb.Disk{{Id: id, Path: []byte("/data")}},
	}
	c.locked(func() { c.nodes = append(c.nodes, n) })
	return n
}

func (c *cluster) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *cluster) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (c *cluster) try(change func(kv.Txn) error) error {
	_, err := c.store.Update(change)
	return err
}

func (c *cluster) do(change func(kv.Txn)) {
	require.NoError(c.t, c.try(func(tx kv.Txn) error { change(tx); return nil }))
}

func (c *cluster) allocate(client netip.Addr, replication uint32, excluded ...uint64) (b *pb.Block, err error) {
	err = c.try(func(tx kv.Txn) error {
		b, err = c.m.Allocate(tx, session, client, &pb.AllocateBlock{Replication: replication, Size: size, Excluded: excluded})
		return err
	})
	return b, err
}

// open writes and commits a block that stays open, and of which synced bytes are on disk.
func (c *cluster) open(replication uint32, synced uint64) (uint64, []*chunkd) {
	b, err := c.allocate(outsider, replication)
	require.NoError(c.t, err)
	var pipeline []*chunkd
	for _, at := range b.Replicas {
		n := c.nodes[at.Node-1]
		n.put(b.Id, replica{length: size, synced: synced})
		pipeline = append(pipeline, n)
	}
	c.do(func(tx kv.Txn) {
		require.NoError(c.t, c.m.Admit(tx, session, b.Id, size, synced))
		c.m.Reference(tx, b.Id, inode, size)
	})
	return b.Id, pipeline
}

// write makes a closed and released block that a file uses.
func (c *cluster) write(replication uint32) (uint64, []*chunkd) {
	id, pipeline := c.open(replication, size)
	for _, n := range pipeline {
		n.put(id, replica{length: size, synced: size, closed: true})
	}
	c.seal(&pb.SealBlock{Block: id, Length: size, Synced: size, Release: true})
	return id, pipeline
}

func (c *cluster) seal(request *pb.SealBlock) {
	require.NoError(c.t, c.try(func(tx kv.Txn) error { return c.m.Seal(tx, session, request) }))
}

func (c *cluster) unlink(block uint64) {
	c.do(func(tx kv.Txn) { c.m.Reference(tx, block, inode, -size) })
}

func (n *chunkd) put(block uint64, r replica) {
	n.locked(func() { n.replicas[block], n.changed[block] = &r, true })
}

func (n *chunkd) rot(block uint64, places uint) {
	n.locked(func() { n.replicas[block].rotten |= places })
}

func (n *chunkd) has(block uint64) (has bool) {
	n.locked(func() { has = n.replicas[block] != nil })
	return has
}

func (n *chunkd) change(action pb.NodeChange_Action, force bool) error {
	_, err := n.m.ChangeNode(context.Background(), &pb.NodeChange{Node: fmt.Sprintf("%x", n.id()), Action: action, Force: force})
	return err
}

// intact returns the nodes whose disks hold a whole, good replica.
func (c *cluster) intact(block uint64) (holders []uint64) {
	c.locked(func() {
		for _, n := range c.nodes {
			if r := n.replicas[block]; r != nil && r.length >= size && r.rotten == 0 {
				holders = append(holders, n.id())
			}
		}
	})
	return holders
}

// ran returns the blocks of the tasks of one kind so far, in order.
func (c *cluster) ran(kind pb.Task_Kind) (blocks []uint64) {
	c.locked(func() {
		for _, task := range c.tasks {
			if task.Kind == kind {
				blocks = append(blocks, task.GetBlock().GetId())
			}
		}
	})
	return blocks
}

func (c *cluster) tryLocate(block uint64, client netip.Addr) (b *pb.Block, err error) {
	err = c.try(func(tx kv.Txn) error { b, err = c.m.Locate(tx, block, client); return err })
	return b, err
}

func (c *cluster) locate(block uint64) []uint64 {
	b, err := c.tryLocate(block, outsider)
	require.NoError(c.t, err)
	return nodesOf(b)
}

func nodesOf(b *pb.Block) (ids []uint64) {
	for _, at := range b.Replicas {
		ids = append(ids, at.Node)
	}
	return ids
}

func idsOf(nodes ...*chunkd) (ids []uint64) {
	for _, n := range nodes {
		ids = append(ids, n.id())
	}
	return ids
}

func (c *cluster) status() *pb.ClusterStatus {
	status, err := c.m.Status()
	require.NoError(c.t, err)
	return status
}

func (c *cluster) requireHealthy() {
	c.t.Helper()
	c.do(func(tx kv.Txn) {
		require.Equal(c.t, make([]uint64, pb.BlockRecord_UNSETTLED), ledger.Totals(tx)[1:], "ailing blocks by health")
	})
}

// checkIndexes compares the indexes and totals with the records.
func (c *cluster) checkIndexes() {
	c.do(func(tx kv.Txn) {
		totals := make([]uint64, len(ledger.Totals(tx)))
		replicas := map[uint64][]ledger.Entry{}
		for id := range c.store.NewID() {
			if b := ledger.Load(tx, id); b != nil {
				totals[b.Health]++
				require.Equal(c.t, b.Health != pb.BlockRecord_HEALTHY, ledger.Ailing(b.Health).Has(tx, id))
				require.Equal(c.t, b.Owner != 0, ledger.Owned(session).Has(tx, id))
				for _, r := range b.Replicas {
					replicas[r.Node] = append(replicas[r.Node], ledger.Entry{ID: id, Number: ledger.Summary(r)})
				}
			}
		}
		require.Equal(c.t, totals, ledger.Totals(tx))
		for health := pb.BlockRecord_MISSING; health <= pb.BlockRecord_UNSETTLED; health++ {
			require.Len(c.t, ledger.Ailing(health).Page(tx, 0, math.MaxInt), int(totals[health]))
		}
		for _, n := range c.nodes {
			require.Equal(c.t, replicas[n.id()], ledger.Replicas(n.id()).Page(tx, 0, math.MaxInt))
		}
	})
}
