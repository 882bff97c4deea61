package blocks

import (
	"context"
	"slices"

	"github.com/dfs/dfs/internal/wake"
	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/blocks/repair"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// maxCollected bounds the blocks that wait out one delay together.
const maxCollected = 256 * batch

// collect turns blocks that have been unused for a while into orders to delete
// their replicas.
func (m *Manager) collect(ctx context.Context) error {
	for {
		from, err := m.garbage.take(ctx)
		if err != nil {
			return err
		}
		if err := m.collectFrom(ctx, from); err != nil {
			m.garbage.add(from)
			return err
		}
	}
}

func (m *Manager) collectFrom(ctx context.Context, from uint64) error {
	var unused []ledger.Entry
	for {
		page, err := m.page(ledger.Garbage(), from)
		if err != nil {
			return err
		}
		if unused = append(unused, page...); len(page) < batch {
			break
		}
		if from = page[batch-1].ID + 1; len(unused) >= maxCollected {
			m.garbage.add(from)
			break
		}
	}
	if len(unused) == 0 {
		return nil
	}
	if err := wake.Sleep(ctx, m.config.DeleteDelay); err != nil {
		return err
	}
	for entries := range slices.Chunk(unused, batch) {
		err := m.update(func(tx kv.Txn) {
			for _, entry := range entries {
				m.discard(tx, entry.ID)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// page reads one batch of an index.
func (m *Manager) page(index ledger.Index, from uint64) (page []ledger.Entry, err error) {
	err = m.update(func(tx kv.Txn) { page = index.Page(tx, from, batch) })
	return page, err
}

func (m *Manager) discard(tx kv.Txn, id uint64) {
	ledger.Garbage().Delete(tx, id)
	if b := ledger.Load(tx, id); b != nil && repair.Unused(b) {
		for _, r := range b.Replicas {
			m.doom(tx, r.Node, id)
		}
		ledger.Store(tx, id, nil)
	}
}

// doom orders a replica deleted. The order stays until the chunkd confirms it.
func (m *Manager) doom(tx kv.Txn, node, block uint64) {
	ledger.Doomed(node).Set(tx, block, 0)
	if a := m.attendee(node); a != nil {
		a.doomed.add(block)
	}
}

// deleteReplicas passes a chunkd its orders, once they are durable.
func (m *Manager) deleteReplicas(a *attendee) error {
	for {
		from, err := a.doomed.take(a.ctx)
		if err != nil {
			return err
		}
		if err := m.deleteFrom(a, from); err != nil {
			a.doomed.add(from)
			return err
		}
	}
}

// deleteFrom goes on past a failure, so that one stuck replica holds up no others.
func (m *Manager) deleteFrom(a *attendee, from uint64) (failure error) {
	for !m.table.Get(a.node).Record.GetAhead() {
		var page []ledger.Entry
		task := &pb.Task{Kind: pb.Task_DELETE}
		err := m.updateDurably(a.ctx, func(tx kv.Txn) {
			page = ledger.Doomed(a.node).Page(tx, from, batch)
			for _, entry := range page {
				if !m.reprieve(tx, a.node, entry.ID) {
					task.Doomed = append(task.Doomed, entry.ID)
				}
			}
		})
		if err != nil {
			return err
		}
		if len(task.Doomed) > 0 {
			if _, err := a.do(task); err != nil {
				failure = err
			}
		}
		if len(page) < batch {
			break
		}
		from = page[batch-1].ID + 1
	}
	return failure
}

// reprieve takes back the order to trim a replica if the block has lost copies
// since it was given. A fence then finds out what is left of the replica.
func (m *Manager) reprieve(tx kv.Txn, node, block uint64) bool {
	b := ledger.Load(tx, block)
	if b == nil || !repair.Lacking(repair.Assess(b, m.table)) {
		return false
	}
	ledger.Doomed(node).Delete(tx, block)
	b.Replicas = append(b.Replicas, &pb.ReplicaRecord{Node: node})
	m.save(tx, block, b)
	return true
}
