package blocks

import (
	"slices"

	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// takeMessage applies what a chunkd says. All that it says about its replicas
// passes through here, so an older state never overwrites a newer one.
func (m *Manager) takeMessage(a *attendee, message *pb.FromNode) error {
	for changes := range slices.Chunk(message.GetChanges(), batch) {
		err := m.updateFor(a, func(tx kv.Txn) {
			for _, report := range changes {
				m.takeReport(tx, a.node, report, pb.Task_LIST)
			}
		})
		if err != nil {
			return err
		}
	}
	for _, result := range message.GetResults() {
		c := a.claim(result.GetId())
		if c == nil {
			continue
		}
		c.result = result
		if err := m.takeResult(a, c); err != nil {
			return err
		}
		close(c.done)
	}
	return nil
}

// updateFor is an update on a chunkd's behalf. While these keep its heartbeats
// waiting, it does not count as silent.
func (m *Manager) updateFor(a *attendee, change func(kv.Txn)) error {
	if err := a.ctx.Err(); err != nil {
		return err
	}
	m.table.Excuse(a.node)
	return m.update(change)
}

func (m *Manager) takeResult(a *attendee, c *call) error {
	succeeded := c.task.Kind
	if c.result.GetError() != "" {
		succeeded = pb.Task_LIST
	} else if succeeded == pb.Task_LIST {
		return m.takePage(a, c)
	}
	return m.updateFor(a, func(tx kv.Txn) {
		for _, report := range c.result.GetReplicas() {
			if report.GetGone() && c.task.Kind == pb.Task_DELETE {
				ledger.Doomed(a.node).Delete(tx, report.GetBlock())
			}
			if known := m.takeReport(tx, a.node, report, succeeded); !known && creates(c.task) {
				m.doom(tx, a.node, report.GetBlock()) // It was deleted while we had it copied.
			}
		}
	})
}

func creates(task *pb.Task) bool { return task.Kind == pb.Task_COPY || task.Kind == pb.Task_COMPOSE }

// takePage merges a page of a full report with the node's index.
func (m *Manager) takePage(a *attendee, c *call) error {
	reports, from, last := c.result.GetReplicas(), c.result.GetFirst(), c.result.GetLast()
	for {
		through := last
		err := m.updateFor(a, func(tx kv.Txn) {
			index := ledger.Replicas(a.node).Page(tx, from, batch)
			if len(index) == batch {
				through = min(through, index[batch-1].ID)
			}
			summaries := make(map[uint64]uint64, len(index))
			for _, entry := range index {
				summaries[entry.ID] = entry.Number
			}
			for ; len(reports) > 0 && reports[0].GetBlock() <= through; reports = reports[1:] {
				report := reports[0]
				if !agrees(report, summaries[report.GetBlock()]) && !m.takeReport(tx, a.node, report, pb.Task_LIST) {
					c.unknown = append(c.unknown, report)
				}
				delete(summaries, report.GetBlock())
			}
			for block := range summaries {
				if block <= through {
					m.takeReport(tx, a.node, &pb.ReplicaReport{Block: block, Gone: true}, pb.Task_LIST)
				}
			}
		})
		if err != nil || through == last {
			return err
		}
		from = through + 1
	}
}

func agrees(report *pb.ReplicaReport, summary uint64) bool {
	return summary != 0 && summary == ledger.Summary(&pb.ReplicaRecord{
		Length: report.GetLength(), Synced: report.GetSynced(), Settled: report.GetClosed(), Corrupt: report.GetCorrupt(),
	})
}

// takeReport records the state of one replica. after is the task that has just
// succeeded on it; LIST stands for none. A block that is not known is left alone.
func (m *Manager) takeReport(tx kv.Txn, node uint64, report *pb.ReplicaReport, after pb.Task_Kind) (known bool) {
	id := report.GetBlock()
	b := ledger.Load(tx, id)
	r := ledger.Replica(b, node)
	switch {
	case report.GetGone():
		// Until it is fenced, a replica that nobody has seen may be yet to come.
		if r == nil || !r.Settled && after != pb.Task_FENCE {
			return true
		}
		ledger.DropReplica(b, node)
	case r == nil && ledger.Doomed(node).Has(tx, id):
		return true
	case b == nil:
		return false
	default:
		if r == nil {
			r = &pb.ReplicaRecord{Node: node}
			b.Replicas = append(b.Replicas, r)
		}
		correct(r, report, after == pb.Task_COPY || after == pb.Task_VERIFY)
		b.Synced = max(b.Synced, quorumSynced(b))
	}
	m.save(tx, id, b)
	return true
}

func correct(r *pb.ReplicaRecord, report *pb.ReplicaReport, verified bool) {
	if report.GetClosed() {
		r.Length = report.GetLength()
	} else {
		// The writer's seal may have overtaken this report.
		r.Length = max(r.Length, report.GetLength())
	}
	r.Synced, r.Settled = report.GetSynced(), report.GetClosed()
	r.Corrupt = report.GetCorrupt() || r.Corrupt && !verified
}
