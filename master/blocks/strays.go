package blocks

import (
	"context"
	"errors"
	"math"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/internal/wake"
	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/blocks/nodes"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// Composed blocks have odd ids, and those of clients even ones. So nothing that a
// client writes can pass for a composed block's header.
func composed(id uint64) bool { return id%2 == 1 }

func (m *Manager) newBlockID(compose bool) uint64 {
	for {
		if id := m.host.NewID(); composed(id) == compose {
			return id
		}
	}
}

// Stray is a replica of a composed block that files have not been pointed at, as
// far as this master knows. On restored metadata they may have been since.
type Stray struct {
	Block, Length uint64
	At            *pb.Location
}

// VisitStrays visits the strays, if a chunkd has registered since the last call that
// succeeded. Composer's blocks count as strays, so no composition may be under way.
func (m *Manager) VisitStrays(ctx context.Context, visit func(Stray) error) (err error) {
	if !m.registered.Load() {
		return nil
	}
	m.visiting.Store(true)
	defer m.visiting.Store(false)
	m.registered.Store(false)
	defer func() {
		if err != nil {
			m.registered.Store(true)
		}
	}()
	left, err := m.page(ledger.Owned(Composer), 0)
	if err != nil || len(left) == 0 && !m.anyNode(func(n nodes.Node) bool { return n.Unknown > 0 }) {
		return err
	}
	// Only then is it known which blocks are gone.
	for m.anyNode(func(n nodes.Node) bool { return n.Live() && !n.Reported }) {
		if err := wake.Sleep(ctx, m.config.Tick); err != nil {
			return err
		}
	}
	for _, entry := range left {
		err = errors.Join(err, m.visitReplicas(entry.ID, visit))
	}
	for _, n := range m.table.All() {
		if a := m.attendee(n.ID); a != nil && n.Unknown > 0 {
			err = errors.Join(err, m.visitUnknown(a, visit))
		}
	}
	return err
}

func (m *Manager) anyNode(is func(nodes.Node) bool) bool {
	return slices.ContainsFunc(m.table.All(), is)
}

func (m *Manager) visitReplicas(id uint64, visit func(Stray) error) error {
	var b *pb.BlockRecord
	err := m.update(func(tx kv.Txn) { b = ledger.Load(tx, id) })
	for _, r := range b.GetReplicas() {
		if n := m.table.Get(r.Node); r.Settled && n.Live() {
			err = errors.Join(err, visit(Stray{id, r.Length, n.Location()}))
		}
	}
	return err
}

// visitUnknown skips the rest of a node's replicas after a failure.
func (m *Manager) visitUnknown(a *attendee, visit func(Stray) error) (failure error) {
	err := m.takeFullReport(a, func(unknown []*pb.ReplicaReport) error {
		for _, r := range unknown {
			if failure == nil && composed(r.Block) && r.Closed {
				failure = visit(Stray{r.Block, r.Length, m.table.Get(a.node).Location()})
			}
		}
		return nil
	})
	return errors.Join(err, failure)
}

// Gone reports whether no live chunkd has said that it has all of a block.
func (m *Manager) Gone(tx kv.Txn, id uint64) bool {
	b := ledger.Load(tx, id)
	return !slices.ContainsFunc(b.GetReplicas(), func(r *pb.ReplicaRecord) bool {
		return r.Settled && r.Length >= b.Committed && m.table.Get(r.Node).Live()
	})
}

// Adopt makes a stray's block what Compose would have returned. The other replicas
// join it when their nodes report them.
func (m *Manager) Adopt(tx kv.Txn, s Stray, c Composition) error {
	if ledger.Load(tx, s.Block) == nil {
		record := c.record()
		record.Replicas = []*pb.ReplicaRecord{{Node: s.At.Node, Length: s.Length, Synced: s.Length, Settled: true}}
		m.save(tx, s.Block, record)
	}
	return m.finishComposition(tx, s.Block, s.Length)
}

// purge has a chunkd's unknown replicas deleted, in the background.
func (m *Manager) purge(n nodes.Node, force bool) (*pb.NodeStatus, error) {
	var result *pb.NodeStatus
	var missing uint64
	// Until these are over, a block may be missing and not be counted.
	unheard := m.anyNode(func(n nodes.Node) bool { return !n.Lost() && !n.Reported })
	unsearched := m.registered.Load() || m.visiting.Load()
	if err := m.update(func(tx kv.Txn) { result, missing = describe(tx, n), ledger.Totals(tx)[pb.BlockRecord_MISSING] }); err != nil {
		return nil, err
	}
	a := m.attendee(n.ID)
	switch {
	case a == nil || !n.Live() || !n.Reported:
		return nil, status.Errorf(codes.FailedPrecondition, "chunkd %016x is away, or has yet to report its replicas", n.ID)
	case m.onOldMetadata():
		return nil, status.Error(codes.FailedPrecondition, "this master runs on old metadata, and newer metadata may need those replicas. "+
			`Start it on its newest directory, or accept this state with "dfs node resume" for each chunkd`)
	case missing > 0 && !force:
		return nil, status.Errorf(codes.FailedPrecondition, `%d blocks are missing, and unknown replicas may have their bytes. `+
			`Remove the files that "dfs fsck" names, or give them up with --force`, missing)
	case unheard && !force:
		return nil, status.Error(codes.FailedPrecondition, "a chunkd has yet to report its replicas, so it is not known whether blocks are missing. "+
			"Try again once it is back or dead, or use --force")
	case unsearched && !force:
		return nil, status.Error(codes.FailedPrecondition, "unknown replicas have yet to be searched for bytes that files need. "+
			"Try again in some seconds, or use --force")
	}
	a.purge.Raise()
	return result, nil
}

func (m *Manager) onOldMetadata() bool {
	return m.anyNode(func(n nodes.Node) bool { return n.Record.GetAhead() && !n.Lost() })
}

// takeReports takes a chunkd's first full report, and one more for each purge.
func (m *Manager) takeReports(a *attendee) error {
	if err := m.takeFullReport(a, func([]*pb.ReplicaReport) error { return nil }); err != nil {
		return err
	}
	if unknown := m.table.Get(a.node).Unknown; unknown > 0 {
		m.nodeLog(a.node).Warnf(`chunkd has %d blocks that this master does not know; they are kept until "dfs node purge"`, unknown)
		m.registered.Store(true)
		m.queued.Raise()
	}
	for a.purge.Wait(a.ctx) == nil {
		if err := m.takeFullReport(a, func(unknown []*pb.ReplicaReport) error { return m.doomUnknown(a, unknown) }); err != nil {
			return err
		}
	}
	return nil
}

func (m *Manager) doomUnknown(a *attendee, unknown []*pb.ReplicaReport) error {
	return m.update(func(tx kv.Txn) {
		for _, r := range unknown {
			if ledger.Load(tx, r.Block) == nil {
				m.doom(tx, a.node, r.Block)
			}
		}
	})
}

// takeFullReport asks for a chunkd's replicas page by page, and passes the unknown
// ones on. The master sets the pace, so that an election is not followed by all
// reports at once.
func (m *Manager) takeFullReport(a *attendee, visit func(unknown []*pb.ReplicaReport) error) error {
	a.listing.Lock()
	defer a.listing.Unlock()
	select {
	case m.reporting <- struct{}{}:
		defer func() { <-m.reporting }()
	case <-a.ctx.Done():
		return a.ctx.Err()
	}
	var replicas, unknown int
	for last := uint64(0); last < math.MaxUint64; {
		c, err := a.do(&pb.Task{Kind: pb.Task_LIST})
		if err == nil && len(c.unknown) > 0 {
			err = errors.Join(visit(c.unknown), m.update(func(tx kv.Txn) { unknown += countUnknown(tx, a.node, c.unknown) }))
		}
		if err != nil {
			a.cancel(err) // Only on a new stream does a report start from the beginning.
			return err
		}
		last = c.result.GetLast()
		replicas += len(c.result.GetReplicas())
	}
	m.table.Reported(a.node, uint64(replicas), uint64(unknown))
	return nil
}

func countUnknown(tx kv.Txn, node uint64, reports []*pb.ReplicaReport) (count int) {
	for _, r := range reports {
		if ledger.Load(tx, r.Block) == nil && !ledger.Doomed(node).Has(tx, r.Block) {
			count++
		}
	}
	return count
}
