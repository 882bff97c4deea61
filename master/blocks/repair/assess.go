// Package repair decides what is wrong with a block, and what to do about it
// next. It does no I/O.
package repair

import (
	"slices"

	"github.com/dfs/dfs/master/blocks/nodes"
	"github.com/dfs/dfs/master/blocks/placement"
	"github.com/dfs/dfs/proto/pb"
)

// Cluster tells the state of the chunkds.
type Cluster interface {
	Get(id uint64) nodes.Node
	Spread() placement.Spread
}

// Unused reports whether nothing needs the block, now or later.
func Unused(b *pb.BlockRecord) bool { return b.GetOwner() == 0 && b.GetUsed() == 0 }

// census sorts the replicas of a sealed block, leaving out those on lost nodes.
type census struct {
	// copies counts the whole replicas.
	copies int
	// staying holds whole replicas, on nodes that are not leaving.
	staying []placement.Node
	// unwanted holds the rest: corrupt, short or leaving.
	unwanted  []uint64
	unsettled []uint64
}

func count(b *pb.BlockRecord, c Cluster) census {
	var s census
	for _, r := range b.GetReplicas() {
		n := c.Get(r.GetNode())
		if n.Lost() {
			continue
		}
		if whole(b, r) {
			s.copies++
		}
		if whole(b, r) && !n.Leaving() {
			s.staying = append(s.staying, n.Node)
		} else {
			s.unwanted = append(s.unwanted, n.ID)
		}
		if !r.GetSettled() {
			s.unsettled = append(s.unsettled, n.ID)
		}
	}
	return s
}

func whole(b *pb.BlockRecord, r *pb.ReplicaRecord) bool {
	return !r.GetCorrupt() && r.GetLength() >= b.GetLength()
}

// Assess returns a block's health. It does not depend on which nodes are silent,
// so a short outage changes no records.
func Assess(b *pb.BlockRecord, c Cluster) pb.BlockRecord_Health {
	if !b.GetSealed() {
		if obstructs(b, c) {
			return pb.BlockRecord_UNTIDY
		}
		return pb.BlockRecord_HEALTHY
	}
	if Unused(b) || b.GetLength() == 0 && b.GetCommitted() == 0 {
		return pb.BlockRecord_HEALTHY
	}
	s, want := count(b, c), int(b.GetReplication())
	switch {
	case s.copies == 0 || b.GetCommitted() > b.GetLength():
		return pb.BlockRecord_MISSING
	case s.copies < want && s.copies == 1:
		return pb.BlockRecord_LAST_COPY
	case s.copies < want:
		return pb.BlockRecord_UNDER_REPLICATED
	case len(s.unwanted) > 0 || len(s.staying) > want || c.Spread().For(want).Wider(placement.SpreadOf(s.staying)):
		return pb.BlockRecord_UNTIDY
	case len(s.unsettled) > 0:
		return pb.BlockRecord_UNSETTLED
	}
	return pb.BlockRecord_HEALTHY
}

// obstructs reports whether an open block needs a repair, for which it must first
// be taken from its writer.
func obstructs(b *pb.BlockRecord, c Cluster) bool {
	return slices.ContainsFunc(b.GetReplicas(), func(r *pb.ReplicaRecord) bool {
		n := c.Get(r.GetNode())
		return n.Lost() || n.Leaving() || r.GetCorrupt()
	})
}

// Surviving is the length to which a sealed block shrinks because a power cut
// took its tail from every replica. That is certain only once all have settled,
// on dead nodes too, and it never takes synced bytes: their loss is an error.
func Surviving(b *pb.BlockRecord) uint64 {
	length := b.GetSynced()
	for _, r := range b.GetReplicas() {
		if !r.GetSettled() {
			return b.GetLength()
		}
		length = max(length, r.GetLength())
	}
	return min(length, b.GetLength())
}

// Lacking reports whether a block of this health has too few copies.
func Lacking(health pb.BlockRecord_Health) bool {
	return health != pb.BlockRecord_HEALTHY && health <= pb.BlockRecord_UNDER_REPLICATED
}

// DependsOn reports whether a node has bytes of the block that no whole replica
// on another node, dead ones aside, also has.
func DependsOn(b *pb.BlockRecord, c Cluster, node uint64) bool {
	if b.GetUsed() == 0 {
		return false
	}
	return !slices.ContainsFunc(b.GetReplicas(), func(r *pb.ReplicaRecord) bool {
		return r.GetNode() != node && whole(b, r) && !c.Get(r.GetNode()).Lost()
	})
}
