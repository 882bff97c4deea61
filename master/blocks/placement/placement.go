// Package placement decides which chunkds hold a block's copies. It does no I/O.
package placement

import (
	"cmp"
	"math/rand/v2"
	"net/netip"
	"slices"
)

// Node is a chunkd, as far as placement cares.
type Node struct {
	ID          uint64
	Host        netip.Addr
	Rack        string
	Total, Free uint64
	// Load is the number of transfers in progress.
	Load uint32
}

// Fullness is the share of the node's space that is taken.
func (n Node) Fullness() float64 {
	if n.Total == 0 {
		return 1
	}
	return 1 - float64(n.Free)/float64(n.Total)
}

// Request describes the copies to place.
type Request struct {
	// Have holds copies already, and shares no node with the candidates.
	Have  []Node
	Count int
	Size  uint64
	// Writer is the host that gets the first copy, if it has a chunkd.
	Writer netip.Addr
}

// Choose picks up to r.Count candidates, in pipeline order: the first copy on
// the writer's host, the second in another rack, the third beside the second.
// Equally good nodes are drawn in proportion to their free space.
func Choose(candidates []Node, r Request, random *rand.Rand) []Node {
	chosen := slices.Clone(r.Have)
	busy := busyLoad(candidates)
	for range min(r.Count, len(candidates)) {
		var best Node
		bestFaults, bestDraw := -1, 0.0
		for _, n := range candidates {
			faults := r.faults(n, chosen, busy)
			if bestFaults >= 0 && faults > bestFaults || Contains(chosen, n.ID) {
				continue
			}
			draw := random.ExpFloat64() / float64(n.Free+1)
			if faults != bestFaults || draw < bestDraw {
				best, bestFaults, bestDraw = n, faults, draw
			}
		}
		chosen = append(chosen, best)
	}
	return chosen[len(r.Have):]
}

// The faults of a candidate. Each outweighs all those before it.
const (
	offPattern = 1 << iota
	overloaded
	cramped
	sameRack
	sameHost
)

func (r Request) faults(n Node, chosen []Node, busy uint32) int {
	faults := crowding(n, chosen)
	if n.Free < r.Size {
		faults |= cramped
	}
	if n.Load > busy {
		faults |= overloaded
	}
	if len(chosen) == 0 && n.Host != r.Writer || len(chosen) == 2 && n.Rack != chosen[1].Rack {
		faults |= offPattern
	}
	return faults
}

// crowding returns the faults that n has because it would share the fate of chosen.
func crowding(n Node, chosen []Node) int {
	faults := 0
	if slices.ContainsFunc(chosen, func(c Node) bool { return c.Host == n.Host }) {
		faults |= sameHost
	}
	if !slices.ContainsFunc(chosen, func(c Node) bool { return c.Rack != n.Rack }) && len(chosen) > 0 {
		faults |= sameRack
	}
	return faults
}

// busyLoad is the load above which a node is avoided.
func busyLoad(nodes []Node) uint32 {
	const harmless = 8
	var sum uint32
	for _, n := range nodes {
		sum += n.Load
	}
	return max(harmless, 2*sum/uint32(max(len(nodes), 1)))
}

// Contains reports whether the node with this id is among nodes.
func Contains(nodes []Node, id uint64) bool {
	return slices.ContainsFunc(nodes, func(n Node) bool { return n.ID == id })
}

// Keep picks the count holders whose copies stay when there are too many: those
// with the widest spread, and then the emptiest.
func Keep(holders []Node, count int) []Node {
	if len(holders) <= count {
		return holders
	}
	holders = slices.SortedFunc(slices.Values(holders), func(a, b Node) int {
		return cmp.Or(cmp.Compare(a.Fullness(), b.Fullness()), cmp.Compare(a.ID, b.ID))
	})
	var best []Node
	for i, first := range holders {
		kept, rest := []Node{first}, slices.Delete(slices.Clone(holders), i, i+1)
		for len(kept) < count {
			next := slices.MinFunc(rest, func(a, b Node) int { return crowding(a, kept) - crowding(b, kept) })
			kept = append(kept, next)
			rest = slices.DeleteFunc(rest, func(n Node) bool { return n.ID == next.ID })
		}
		if SpreadOf(kept).Wider(SpreadOf(best)) {
			best = kept
		}
	}
	return best
}
