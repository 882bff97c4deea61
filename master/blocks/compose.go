package blocks

import (
	"context"
	"errors"
	"math"
	"net/netip"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/blocks/nodes"
	"github.com/dfs/dfs/master/blocks/placement"
	"github.com/dfs/dfs/master/blocks/repair"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// Composer stands in for a session as the owner of composed blocks.
const Composer = math.MaxUint64

// Why a block could not be composed for now.
var (
	ErrNoRoom    = errors.New("too few chunkds are usable and have room")
	ErrOvertaken = errors.New("a block was deleted or taken away meanwhile")
)

// Queued receives after a block or a file has been queued for compaction.
func (m *Manager) Queued() <-chan struct{} { return m.queued }

// QueueFile has compaction look at a file, once it is left alone.
func (m *Manager) QueueFile(tx kv.Txn, ino uint64) {
	ledger.Untidy().Touch(tx, ino, time.Now())
	m.queued.Raise()
}

// noteWaste queues a block for compaction. The use of a shared one is overstated.
func (m *Manager) noteWaste(tx kv.Txn, id uint64, b *pb.BlockRecord) {
	if b.Owner == 0 && b.Used > 0 && (b.Shared || repair.Tiny(b) || repair.Wasteful(b, b.Used)) {
		ledger.Wasteful().Touch(tx, id, time.Now())
		m.queued.Raise()
	}
}

// Share records that a clone involves a block.
func (m *Manager) Share(tx kv.Txn, id uint64) {
	if b := ledger.Load(tx, id); b != nil && !b.Shared {
		b.Shared = true
		ledger.StoreMarks(tx, id, b)
	}
}

// SetReplication has repair bring a released block to another number of copies.
func (m *Manager) SetReplication(tx kv.Txn, id uint64, replication uint32) {
	if b := ledger.Load(tx, id); b != nil {
		b.Replication = replication
		m.save(tx, id, b)
	}
}

// Composition describes a block that is made of parts of others.
type Composition struct {
	// Header goes before the parts.
	Header      []byte
	Parts       []*pb.Part
	Replication uint32
	Shared      bool
	// Frees says that the sources will go, which earns it the disks' reserve.
	Frees bool
}

func (c Composition) record() *pb.BlockRecord {
	return &pb.BlockRecord{Stamp: 1, Replication: c.Replication, Owner: Composer, Shared: c.Shared, Header: uint64(len(c.Header))}
}

// Compose has chunkds make a block, and returns once all its replicas are on
// disk. Whatever the outcome, the block belongs to Composer until it is reclaimed.
func (m *Manager) Compose(ctx context.Context, c Composition) (id uint64, err error) {
	length := uint64(len(c.Header))
	for _, part := range c.Parts {
		length += part.Length
	}
	var tasks map[uint64]*pb.Task
	var refusal error
	// The record is durable first, so that every later leader knows the replicas.
	if err := m.updateDurably(ctx, func(tx kv.Txn) { id, tasks, refusal = m.planComposition(tx, c, length) }); err != nil {
		return 0, err
	}
	if refusal != nil {
		return 0, refusal
	}
	var group errgroup.Group
	for node, task := range tasks {
		group.Go(func() error { return m.order(node, task) })
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	_, err = m.host.Update(func(tx kv.Txn) error { return m.finishComposition(tx, id, length) })
	return id, err
}

func (m *Manager) finishComposition(tx kv.Txn, id, length uint64) error {
	if !owned(tx, Composer, id).GetSealed() && m.Admit(tx, Composer, id, length, length) != nil {
		return ErrOvertaken
	}
	return m.Seal(tx, Composer, &pb.SealBlock{Block: id, Length: length, Synced: length})
}

// planComposition records a new block, and returns the task for each of its nodes.
func (m *Manager) planComposition(tx kv.Txn, c Composition, length uint64) (id uint64, tasks map[uint64]*pb.Task, err error) {
	sources := map[uint64]*pb.BlockRecord{}
	for _, part := range c.Parts {
		if sources[part.Block] == nil {
			if sources[part.Block] = ledger.Load(tx, part.Block); sources[part.Block] == nil {
				return 0, nil, ErrOvertaken
			}
		}
	}
	targets := m.composers(c, length)
	if targets == nil {
		return 0, nil, ErrNoRoom
	}
	id, tasks = m.newBlockID(true), map[uint64]*pb.Task{}
	record := c.record()
	for _, n := range targets {
		record.Replicas = append(record.Replicas, &pb.ReplicaRecord{Node: n.ID})
		tasks[n.ID] = &pb.Task{
			Kind: pb.Task_COMPOSE, Block: &pb.Block{Id: id, Stamp: record.Stamp}, Length: length,
			Header: c.Header, Parts: c.Parts, Sources: m.locateAll(sources, n.Host),
		}
	}
	m.save(tx, id, record)
	return id, tasks, nil
}

func (m *Manager) locateAll(records map[uint64]*pb.BlockRecord, host netip.Addr) (located []*pb.Block) {
	for id, b := range records {
		located = append(located, &pb.Block{Id: id, Stamp: b.Stamp, Replicas: m.liveSources(b, host)})
	}
	return located
}

// headroom is left to writers by a rewrite that may free nothing for a while.
func headroom(n nodes.Node) uint64 { return min(n.Total/10, 1<<30) }

// composers picks the nodes for a composed block, or none. Unlike a writer it can
// wait, so it takes no fewer copies than the cluster has nodes for.
func (m *Manager) composers(c Composition, length uint64) []placement.Node {
	all := m.table.All()
	usable := pick(all, func(n nodes.Node) bool {
		return n.Connected && n.Live() && n.InService() && !n.Record.GetAhead() && (c.Frees || n.Free >= length+headroom(n))
	})
	serving := pick(all, func(n nodes.Node) bool { return n.InService() && !n.Lost() })
	want := int(c.Replication)
	chosen := placement.Choose(usable, placement.Request{Count: want, Size: length}, m.random)
	if len(chosen) < min(want, len(serving)) || !m.table.Spread().Suffices(chosen, want) {
		return nil
	}
	return chosen
}
