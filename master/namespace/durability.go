package namespace

import (
	"cmp"
	"slices"

	"github.com/dfs/dfs/internal/extent"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

// maxUnsynced bounds an inode's list of unsynced blocks. A writer that gets this
// far ahead of the disks waits for them.
const maxUnsynced = 64

// noteUnsynced records where the bytes added to n are not yet on disk. Those that
// replace older bytes must be, or a power cut could trade safe bytes for lost ones.
func (t *Tx) noteUnsynced(n *pb.Inode, added, replacing []extent.Extent) error {
	if marks := t.unsynced(nil, replacing); len(marks) > 0 {
		return &UnsyncedError{marks}
	}
	if n.Unsynced = t.unsynced(n.Unsynced, added); len(n.Unsynced) > maxUnsynced {
		return &UnsyncedError{n.Unsynced}
	}
	return nil
}

// unsynced returns the marks, and the ends of the extents, that are not on disk.
func (t *Tx) unsynced(marks []*pb.BlockMark, list []extent.Extent) []*pb.BlockMark {
	if len(marks)+len(list) == 0 {
		return nil
	}
	ends := make(map[uint64]uint64, 2)
	for _, mark := range marks {
		ends[mark.Block] = mark.Length
	}
	for _, e := range list {
		ends[e.Block] = max(ends[e.Block], e.BlockEnd())
	}
	var left []*pb.BlockMark
	for block, end := range ends {
		if t.Blocks.Synced(t.KV, block) < end {
			left = append(left, &pb.BlockMark{Block: block, Length: end})
		}
	}
	slices.SortFunc(left, func(a, b *pb.BlockMark) int { return cmp.Compare(a.Block, b.Block) })
	return left
}

func (t *Tx) requireSynced(files ...*pb.Inode) error {
	for _, n := range files {
		if marks := t.unsynced(n.GetUnsynced(), nil); len(marks) > 0 {
			return &UnsyncedError{marks}
		}
	}
	return nil
}

// Unsynced lists the blocks that an fsync of n must wait for.
func (t *Tx) Unsynced(n *pb.Inode) []*pb.BlockMark { return t.unsynced(n.Unsynced, nil) }

// DropTail removes from a file the bytes of a block above length, which a power
// cut took before they were synced. It reports whether it removed them all.
func (t *Tx) DropTail(ino, block, length uint64) (done bool) {
	n, err := t.Peek(ino)
	if err != nil {
		return true
	}
	t.add(n)
	n.DataVersion = t.NewID()
	var lost []extent.Extent
	var kept uint64 // where the bytes that stay have got to
	for at := uint64(0); at < endless; {
		var list []extent.Extent
		list, at = t.extents(n, at, endless, stepWork)
		for _, e := range list {
			if e.Block != block || e.BlockEnd() <= length {
				kept = e.End()
				continue
			}
			if e.BlockOffset < length {
				kept = e.Offset + length - e.BlockOffset
			}
			lost = append(lost, e.Clip(kept, endless))
		}
	}
	if len(lost) > 0 {
		n.LostVersion = n.DataVersion
	}
	// From the end, so that the file gets shorter instead of ending in a hole.
	for i, e := range slices.Backward(lost) {
		if t.work >= stepWork {
			return false
		}
		if posix.IsShadow(ino) { // a gap would show what was written later
			t.replace(n, e.Offset, e.End(), extent.Hole(e.Offset, e.End()))
			continue
		}
		t.replace(n, e.Offset, e.End())
		if e.End() == n.Size {
			if n.Size = max(kept, n.SyncedSize); i > 0 {
				n.Size = max(n.Size, lost[i-1].End())
			}
		}
	}
	for _, mark := range n.Unsynced {
		if mark.Block == block {
			mark.Length = min(mark.Length, length)
		}
	}
	return true
}
