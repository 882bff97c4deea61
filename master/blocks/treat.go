package blocks

import (
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/blocks/nodes"
	"github.com/dfs/dfs/master/blocks/placement"
	"github.com/dfs/dfs/master/blocks/repair"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// targets returns the nodes that may fetch copies. A copy replaces the replica
// that is there, so nodes that are ahead of the master get none.
func (m *Manager) targets() []placement.Node {
	return pick(m.table.All(), func(n nodes.Node) bool {
		return n.Connected && n.Live() && n.InService() && !n.Full() && !n.Record.GetAhead()
	})
}

// treat starts the next step of a block's repair, unless its chunkds are busy.
func (d *mender) treat(id uint64, targets func() []placement.Node) (busy bool, err error) {
	if d.crew.has(id) {
		return false, nil // It is looked at again when the step ends.
	}
	var b *pb.BlockRecord
	if err := d.update(func(tx kv.Txn) { b = d.examine(tx, id) }); err != nil || b.GetHealth() == pb.BlockRecord_HEALTHY {
		return false, err
	}
	if b.Committed > b.Length {
		if d.onOldMetadata() {
			return false, nil // The bytes may have moved since, and yet be found.
		}
		return !d.start(id, nil, func() error { return d.dropTail(id, b.Length) }), nil
	}
	step := repair.Plan(b, d.table, targets(), d.crew.random)
	if len(step.Fence)+len(step.Copy)+len(step.Trim) == 0 {
		return false, nil
	}
	return !d.startStep(id, b, step), nil
}

// examine makes the repairs that need no chunkd, and returns the block's record.
func (m *Manager) examine(tx kv.Txn, id uint64) *pb.BlockRecord {
	b := ledger.Load(tx, id)
	if b == nil {
		return nil
	}
	if !b.Sealed && repair.Assess(b, m.table) != pb.BlockRecord_HEALTHY {
		m.release(tx, id, b)
	}
	b.Length = repair.Surviving(b)
	m.save(tx, id, b)
	return b
}

func (d *mender) start(id uint64, nodes []uint64, work func() error) bool {
	return d.crew.start(id, nodes, work, func(ticks int) {
		d.schedule(id, time.Duration(ticks)*d.config.Tick)
		d.wake.Raise()
	})
}

func (d *mender) startStep(id uint64, b *pb.BlockRecord, step repair.Step) bool {
	block := &pb.Block{Id: id, Stamp: b.Stamp}
	transfers := slices.Concat(step.Copy, step.Keep)
	if len(step.Copy) > 0 {
		block.Replicas = d.liveSources(b, netip.Addr{})
		if len(block.Replicas) > 0 {
			transfers = append(transfers, block.Replicas[0].Node)
		}
	}
	return d.start(id, transfers, func() error { return d.perform(block, b.Length, step) })
}

// perform runs a step's tasks together, and trims if all of them succeed.
func (m *Manager) perform(block *pb.Block, length uint64, step repair.Step) error {
	var tasks errgroup.Group
	for kind, nodes := range map[pb.Task_Kind][]uint64{pb.Task_FENCE: step.Fence, pb.Task_COPY: step.Copy, pb.Task_VERIFY: step.Keep} {
		for _, node := range nodes {
			tasks.Go(func() error {
				err := m.order(node, &pb.Task{Kind: kind, Block: block, Length: length})
				if err != nil && m.table.Get(node).Connected && m.life.Err() == nil {
					m.nodeLog(node).WithField("block", block.Id).WithError(err).Warn("a repair failed and will be tried again")
				}
				return err
			})
		}
	}
	if err := tasks.Wait(); err != nil || len(step.Trim) == 0 {
		return err
	}
	return m.update(func(tx kv.Txn) { m.trim(tx, block.Id, step) })
}

func (m *Manager) trim(tx kv.Txn, id uint64, step repair.Step) {
	b := ledger.Load(tx, id)
	if b == nil || !repair.Dependable(b, m.table, step.Keep) {
		return
	}
	for _, node := range step.Trim {
		ledger.DropReplica(b, node)
		m.doom(tx, node, id)
	}
	m.save(tx, id, b)
}

// dropTail takes the bytes above length out of every file that uses the block.
// Until it is done the committed length stays above the block's, so a new leader
// starts it again.
func (m *Manager) dropTail(id, length uint64) error {
	m.log.WithField("block", id).Warnf("no replica has the unsynced bytes above %d, as after a power cut; files lose them", length)
	for from, done := uint64(0), false; !done; {
		err := m.update(func(tx kv.Txn) {
			files := ledger.Files(id).Page(tx, from, 1)
			if done = len(files) == 0; !done {
				if m.host.DropTail(tx, files[0].ID, id, length) {
					from = files[0].ID + 1
				}
			} else if b := ledger.Load(tx, id); b != nil {
				b.Committed = length
				m.save(tx, id, b)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}
