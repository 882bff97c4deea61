package repair

import (
	"math/rand/v2"
	"slices"

	"github.com/dfs/dfs/master/blocks/placement"
	"github.com/dfs/dfs/proto/pb"
)

// Step is the next thing to do for a sealed block. The lists hold nodes.
type Step struct {
	Fence []uint64
	// Copy names the nodes that are to fetch the block.
	Copy []uint64
	// Trim names replicas that may be deleted, but only once every replica in
	// Keep has been verified.
	Keep, Trim []uint64
}

// Plan returns the next step for a sealed block. targets are the nodes that may
// fetch a copy, whether or not they hold a replica.
func Plan(b *pb.BlockRecord, c Cluster, targets []placement.Node, random *rand.Rand) Step {
	s, want := count(b, c), int(b.GetReplication())
	step := Step{Fence: slices.DeleteFunc(slices.Clone(s.unsettled), func(id uint64) bool { return !c.Get(id).Live() })}
	kept := placement.Keep(s.staying, want)
	switch {
	case len(kept) < want:
		if readable(b, c) {
			step.Copy = ids(replenish(b, s, targets, random))
		}
	case len(s.unwanted) > 0 || len(s.staying) > want:
		if len(step.Fence) == 0 && Dependable(b, c, ids(kept)) {
			step.Keep = ids(kept)
			surplus := slices.DeleteFunc(ids(s.staying), func(id uint64) bool { return placement.Contains(kept, id) })
			step.Trim = slices.Concat(s.unwanted, surplus)
		}
	case c.Spread().For(want).Wider(placement.SpreadOf(kept)) && readable(b, c):
		step.Copy = ids(widen(b, kept, targets, random))
	}
	return step
}

// readable reports whether a copy may succeed. Corrupt replicas count, since
// they may be rotten in different places.
func readable(b *pb.BlockRecord, c Cluster) bool {
	return slices.ContainsFunc(b.GetReplicas(), func(r *pb.ReplicaRecord) bool {
		return r.GetLength() >= b.GetLength() && c.Get(r.GetNode()).Live()
	})
}

// Dependable reports whether the replicas on keep are all that the block needs:
// enough of them, whole, on disk, within reach and there to stay.
func Dependable(b *pb.BlockRecord, c Cluster, keep []uint64) bool {
	good := 0
	for _, r := range b.GetReplicas() {
		n := c.Get(r.GetNode())
		if slices.Contains(keep, n.ID) && whole(b, r) && r.GetSynced() >= b.GetLength() && n.Live() && !n.Leaving() {
			good++
		}
	}
	return good >= int(b.GetReplication())
}

// replenish picks the nodes for the copies that are lacking. It mends bad
// replicas in place where it can: a small cluster has no other node, and nothing
// is left to verify and trim.
func replenish(b *pb.BlockRecord, s census, targets []placement.Node, random *rand.Rand) []placement.Node {
	lacking := int(b.GetReplication()) - len(s.staying)
	var mend []placement.Node
	for _, n := range targets {
		if slices.Contains(s.unwanted, n.ID) && !slices.Contains(s.unsettled, n.ID) && len(mend) < lacking {
			mend = append(mend, n)
		}
	}
	request := placement.Request{Have: slices.Concat(s.staying, mend), Count: lacking - len(mend), Size: b.GetLength()}
	return append(mend, placement.Choose(strangers(b, targets), request, random)...)
}

// widen picks a node for one more copy, such that trimming then leaves a wider spread.
func widen(b *pb.BlockRecord, kept, targets []placement.Node, random *rand.Rand) []placement.Node {
	better := slices.DeleteFunc(strangers(b, targets), func(n placement.Node) bool {
		after := placement.Keep(append(slices.Clone(kept), n), len(kept))
		return !placement.SpreadOf(after).Wider(placement.SpreadOf(kept))
	})
	return placement.Choose(better, placement.Request{Have: kept, Count: 1, Size: b.GetLength()}, random)
}

// strangers returns the targets that hold no replica and have room for one.
func strangers(b *pb.BlockRecord, targets []placement.Node) []placement.Node {
	return slices.DeleteFunc(slices.Clone(targets), func(n placement.Node) bool {
		return n.Free < b.GetLength() ||
			slices.ContainsFunc(b.GetReplicas(), func(r *pb.ReplicaRecord) bool { return r.GetNode() == n.ID })
	})
}

func ids(nodes []placement.Node) []uint64 {
	var ids []uint64
	for _, n := range nodes {
		ids = append(ids, n.ID)
	}
	return ids
}

// Movable reports whether a block's copy on from should move to another node to
// even out their space.
func Movable(b *pb.BlockRecord, c Cluster, from, to placement.Node) bool {
	if b.GetOwner() != 0 || Unused(b) || b.GetHealth() != pb.BlockRecord_HEALTHY {
		return false
	}
	holders := count(b, c).staying
	return Dependable(b, c, ids(holders)) && placement.Relieves(holders, from, to, b.GetLength())
}
