package namespace

import (
	"github.com/dfs/dfs/internal/extent"
	"github.com/dfs/dfs/proto/pb"
)

// relocateWork bounds the extents that one step of Relocate deals with.
const relocateWork = 512

// Move says that the bytes of an extent are also found at Offset in Block.
type Move struct {
	Ino           uint64
	From          extent.Extent
	Block, Offset uint64
}

// StoredExtents returns up to limit extents of n that end beyond offset, those
// that a truncate has left behind included. It reports whether there are more.
func (t *Tx) StoredExtents(n *pb.Inode, offset uint64, limit int) (list []extent.Extent, more bool) {
	for len(list) == 0 && offset < endless { // a page of a shadow may be all holes
		list, offset = t.extents(n, offset, endless, limit)
		list = withoutHoles(list)
	}
	return list, offset < endless
}

// Relocate points files at copies of their bytes, wherever they still use the
// originals, and returns the moves that are left for another transaction. Nothing
// that a client can see changes, so leases do not matter.
func (t *Tx) Relocate(moves []Move) (left []Move) {
	for len(moves) > 0 && t.work < relocateWork {
		m := &moves[0]
		t.work++
		reached := m.From.End()
		if n, err := t.use(m.Ino); err == nil {
			reached = t.relocate(n, *m)
		}
		m.Offset += reached - m.From.Offset
		if m.From = m.From.Clip(reached, endless); m.From.Length == 0 {
			moves = moves[1:]
		}
	}
	return moves
}

func (t *Tx) relocate(n *pb.Inode, m Move) (reached uint64) {
	list, reached := t.extents(n, m.From.Offset, m.From.End(), relocateWork/8)
	t.work += len(list)
	for _, e := range list {
		if e = e.Clip(m.From.Offset, m.From.End()); e == m.From.Clip(e.Offset, e.End()) {
			e.Block, e.BlockOffset = m.Block, m.Offset+e.Offset-m.From.Offset
			t.replace(n, e.Offset, e.End(), e)
		}
	}
	return reached
}

// ChangedBlocks lists the blocks whose use the operation has changed.
func (t *Tx) ChangedBlocks() (blocks []uint64) {
	for ref := range t.references {
		blocks = append(blocks, ref.block)
	}
	return blocks
}
