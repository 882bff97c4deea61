package repair

import "github.com/dfs/dfs/proto/pb"

const (
	// deadPercent keeps the disks under 1.5 times the live bytes, with room for
	// checksums and for what dies while a block awaits its turn.
	deadPercent = 25
	// minDead is a page: freeing less frees nothing.
	minDead   = 4 << 10
	tinyBlock = 1 << 20
)

// size includes bytes that were written and never committed, but no header.
func size(b *pb.BlockRecord) uint64 {
	size := b.GetLength()
	for _, r := range b.GetReplicas() {
		size = max(size, r.GetLength())
	}
	return size - min(size, b.GetHeader())
}

// Wasteful reports whether a block with so many live bytes is worth rewriting.
func Wasteful(b *pb.BlockRecord, live uint64) bool {
	dead := size(b) - min(size(b), live)
	return dead >= minDead && 100*dead > deadPercent*size(b)
}

// Tiny reports whether a block is worth merging with others.
func Tiny(b *pb.BlockRecord) bool { return size(b) < tinyBlock }

// AtRest reports whether a block's bytes may move: no session can commit more of
// them, no power cut can take them, and some replica has them.
func AtRest(b *pb.BlockRecord) bool {
	return b != nil && b.Owner == 0 && b.Synced >= b.Committed && b.Health != pb.BlockRecord_MISSING
}
