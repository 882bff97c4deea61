package placement

import "slices"

// tolerance is the difference in fullness that is not worth moving blocks for.
const tolerance = 0.1

// Uneven reports whether from is so much fuller than to that blocks should move.
func Uneven(from, to Node) bool { return from.Fullness()-to.Fullness() > tolerance }

// Relieves reports whether a block of this size should move between two nodes.
// A move never turns their order around, so rebalancing cannot oscillate. It is
// also one that Keep completes, by dropping the copy on from, and it costs the
// block none of its spread.
func Relieves(holders []Node, from, to Node, size uint64) bool {
	if !Uneven(from, to) || to.Free < size || Contains(holders, to.ID) {
		return false
	}
	to.Free -= size
	relieved := from
	relieved.Free += size
	if relieved.Fullness() < to.Fullness() {
		return false
	}
	kept := Keep(append(slices.Clone(holders), to), len(holders))
	return !Contains(kept, from.ID) && !SpreadOf(holders).Wider(SpreadOf(kept))
}
