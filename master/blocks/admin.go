package blocks

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/blocks/nodes"
	"github.com/dfs/dfs/master/blocks/repair"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// Usage is the space of the chunkds that are not dead.
func (m *Manager) Usage() *pb.Usage {
	usage := &pb.Usage{}
	for _, n := range m.table.All() {
		if !n.Lost() {
			usage.Total += n.Total
			usage.Free += n.Free
		}
	}
	return usage
}

// Status describes the blocks and the chunkds. A silent chunkd counts among the
// dead ones. The caller must not hold the master's mutex.
func (m *Manager) Status() (*pb.ClusterStatus, error) {
	usage := m.Usage()
	s := &pb.ClusterStatus{TotalBytes: usage.Total, FreeBytes: usage.Free}
	err := m.update(func(tx kv.Txn) {
		totals := ledger.Totals(tx)
		for _, count := range totals {
			s.Blocks += count
		}
		s.MissingBlocks = totals[pb.BlockRecord_MISSING]
		s.UnderReplicatedBlocks = totals[pb.BlockRecord_LAST_COPY] + totals[pb.BlockRecord_UNDER_REPLICATED]
		for _, n := range m.table.All() {
			s.Nodes = append(s.Nodes, describe(tx, n))
			if n.Live() {
				s.LiveChunkds++
			} else {
				s.DeadChunkds++
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

func describe(tx kv.Txn, n nodes.Node) *pb.NodeStatus {
	s := &pb.NodeStatus{
		Id: n.ID, Address: n.Record.GetAddress(), Rack: n.Rack, Mode: n.Record.GetMode(),
		TotalBytes: n.Total, FreeBytes: n.Free, Replicas: n.Replicas, UnknownReplicas: n.Unknown,
		Disks: uint32(len(n.Record.GetDisks())), FailedDisks: n.FailedDisks,
		Drained: drained(tx, n), DeletionsHeld: n.Record.GetAhead(),
	}
	if n.Lost() {
		s.Health = pb.NodeStatus_DEAD
	} else if n.Silent {
		s.Health = pb.NodeStatus_SILENT
	}
	return s
}

func drained(tx kv.Txn, n nodes.Node) bool {
	return n.Leaving() && len(ledger.Replicas(n.ID).Page(tx, 0, 1)) == 0
}

// ChangeNode carries out an operator's wish, durably. Refusals are gRPC errors.
func (m *Manager) ChangeNode(ctx context.Context, change *pb.NodeChange) (*pb.NodeStatus, error) {
	found := m.table.Find(change.GetNode())
	if len(found) == 0 {
		return nil, status.Errorf(codes.NotFound, "no chunkd has the address or id %q", change.GetNode())
	}
	if len(found) > 1 {
		return nil, status.Errorf(codes.InvalidArgument, "%d chunkds have used the address %q; name one by its id", len(found), change.GetNode())
	}
	if change.GetAction() == pb.NodeChange_PURGE {
		return m.purge(found[0], change.GetForce())
	}
	id := found[0].ID
	apply, known := nodeActions[change.GetAction()]
	if !known {
		return nil, status.Errorf(codes.InvalidArgument, "unknown action %v", change.GetAction())
	}
	if change.GetAction() == pb.NodeChange_REMOVE {
		if err := m.checkRemoval(found[0], change.GetForce()); err != nil {
			return nil, err
		}
	}
	var result *pb.NodeStatus
	err := m.updateDurably(ctx, func(tx kv.Txn) {
		m.changeNode(tx, id, apply)
		result = describe(tx, m.table.Get(id))
	})
	if err != nil {
		return nil, err
	}
	if a := m.attendee(id); a != nil && change.GetAction() == pb.NodeChange_REMOVE {
		a.cancel(errRemoved) // It learns why when it registers again.
	} else if a != nil {
		a.doomed.add(0)
	}
	m.mender.revisit()
	return result, nil
}

var nodeActions = map[pb.NodeChange_Action]func(*pb.NodeRecord){
	pb.NodeChange_RESUME:   func(r *pb.NodeRecord) { r.Mode, r.Removed, r.Ahead = pb.NodeMode_IN_SERVICE, false, false },
	pb.NodeChange_DRAIN:    func(r *pb.NodeRecord) { r.Mode = pb.NodeMode_DRAINING },
	pb.NodeChange_MAINTAIN: func(r *pb.NodeRecord) { r.Mode = pb.NodeMode_MAINTENANCE },
	pb.NodeChange_REMOVE:   func(r *pb.NodeRecord) { r.Removed = true },
}

// checkRemoval refuses to remove a node that is in use, or that has the last copy
// of a block unless that is forced.
func (m *Manager) checkRemoval(n nodes.Node, force bool) error {
	var refusal error
	for from, more := uint64(0), true; more && refusal == nil; {
		err := m.update(func(tx kv.Txn) {
			if n.Live() && !drained(tx, n) {
				refusal = status.Errorf(codes.FailedPrecondition, "chunkd %016x is in use; drain it first, and wait until it is drained", n.ID)
				return
			}
			page := ledger.Replicas(n.ID).Page(tx, from, batch)
			more = len(page) == batch && !force
			for _, entry := range page {
				from = entry.ID + 1
				if !force && repair.DependsOn(ledger.Load(tx, entry.ID), m.table, n.ID) {
					refusal = status.Errorf(codes.FailedPrecondition,
						"chunkd %016x has the last copy of block %d; bring it back and drain it, or give its data up with --force", n.ID, entry.ID)
				}
			}
		})
		if err != nil {
			return err
		}
	}
	return refusal
}
