package namespace

import (
	"slices"

	"github.com/dfs/dfs/internal/extent"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

const (
	// inlineExtents is how many extents an inode holds itself. Most files have no
	// more, and are then read and written without a scan.
	inlineExtents = 8
	// stepWork bounds the extents that one transaction deals with.
	stepWork          = 4096
	toleratedDeadKeys = 128
	// endless is beyond the end of any file.
	endless = 1 << 63
)

func extentKey(n *pb.Inode, end uint64) []byte { return kv.Extents.Key(n.Ino, n.Generation, end) }

// extents returns up to limit extents of n that overlap [start, end), and the
// offset up to which the list is complete.
func (t *Tx) extents(n *pb.Inode, start, end uint64, limit int) (list []extent.Extent, reached uint64) {
	reached = end
	visit := func(e extent.Extent) bool {
		switch {
		case e.Offset >= end:
			return false
		case len(list) >= limit:
			reached = e.Offset
			return false
		case e.End() > start:
			list = append(list, e)
		}
		return e.End() < end
	}
	if !n.Spilled {
		for _, e := range n.Extents {
			if !visit(extent.FromProto(e)) {
				break
			}
		}
		return list, reached
	}
	if posix.Frozen(n.Ino) {
		return t.frozenExtents(n, start, end, limit)
	}
	var stored pb.Extent
	t.KV.Scan(kv.Extents.Key(n.Ino, n.Generation), extentKey(n, start+1), func(key, value []byte) bool {
		return kv.Decode(t.KV, key, value, &stored) && visit(extent.FromProto(&stored))
	})
	return list, reached
}

// replace puts the extents in place of the range [start, end) of n. It stops
// early if the range has too many extents for one transaction, and returns how
// far it got and whether it replaced any bytes.
func (t *Tx) replace(n *pb.Inode, start, end uint64, with ...extent.Extent) (reached uint64, overwrote bool) {
	// The neighbours come too, so that they can merge with the new extents.
	old, reached := t.extents(n, max(start, 1)-1, end+1, max(stepWork-t.work, 2))
	reached = t.preserve(n, start, min(reached, end), old, with)
	t.work += len(old) + len(with)

	var m extent.Map
	for _, e := range old {
		m.Put(e)
		overwrote = overwrote || e.Clip(start, reached).Length > 0
	}
	m.Clear(start, reached)
	for _, e := range with {
		m.Put(e.Clip(start, reached))
	}
	t.exchange(n, old, slices.Collect(m.All()))
	return reached, overwrote
}

// exchange puts fresh extents in place of old ones. Both lists are in order.
func (t *Tx) exchange(n *pb.Inode, old, fresh []extent.Extent) {
	for _, e := range old {
		if !has(fresh, e) {
			t.removeExtent(n, e)
		}
	}
	for _, e := range fresh {
		if !has(old, e) {
			t.addExtent(n, e)
		}
	}
	if n.Spilled && (n.LiveKeys == 0 || n.DeadKeys > toleratedDeadKeys+n.LiveKeys && n.LiveKeys <= stepWork && t.work < stepWork) {
		t.renewKeys(n)
	}
	t.save(n)
}

// renewKeys moves the extents of n to keys without a past, or back into the inode.
// A scan steps over deleted keys, and a file that is rewritten again and again
// would otherwise get slower until the store compacts them away.
func (t *Tx) renewKeys(n *pb.Inode) {
	var list []extent.Extent
	if n.LiveKeys > 0 {
		list, _ = t.extents(n, 0, endless, stepWork)
	}
	t.work += len(list)
	for _, e := range list {
		t.removeExtent(n, e)
	}
	n.Spilled, n.Generation, n.DeadKeys = false, n.Generation+1, 0
	for _, e := range list {
		t.addExtent(n, e)
	}
}

func has(sorted []extent.Extent, e extent.Extent) bool {
	i, found := slices.BinarySearchFunc(sorted, e.Offset, func(e extent.Extent, offset uint64) int {
		return int(e.Offset - offset)
	})
	return found && sorted[i] == e
}

func (t *Tx) removeExtent(n *pb.Inode, e extent.Extent) {
	t.account(n, e.Block, -int64(e.Length))
	if n.Spilled {
		t.KV.Delete(extentKey(n, e.End()))
		n.LiveKeys--
		n.DeadKeys++
		return
	}
	n.Extents = slices.DeleteFunc(n.Extents, func(old *pb.Extent) bool { return old.Offset == e.Offset })
}

func (t *Tx) addExtent(n *pb.Inode, e extent.Extent) {
	t.account(n, e.Block, int64(e.Length))
	n.Extents = append(n.Extents, e.Proto())
	if !n.Spilled && len(n.Extents) <= inlineExtents {
		slices.SortFunc(n.Extents, func(a, b *pb.Extent) int { return int(a.Offset - b.Offset) })
		return
	}
	for _, e := range n.Extents {
		kv.Store(t.KV, extentKey(n, e.Offset+e.Length), e)
		n.LiveKeys++
	}
	n.Extents, n.Spilled = nil, true
}

func (t *Tx) account(n *pb.Inode, block uint64, delta int64) {
	if block == 0 { // a hole in a shadow
		return
	}
	n.Allocated += uint64(delta)
	if t.references == nil {
		t.references = make(map[reference]int64)
	}
	t.references[reference{block, n.Ino}] += delta
}

// MapExtents returns the extents of a file from an offset on, and the offset up
// to which the list is complete.
func (t *Tx) MapExtents(req *pb.MapExtents) (list []*pb.Extent, reached uint64, err error) {
	n, err := t.file(req.Ino)
	if err != nil || req.Offset >= n.Size {
		return nil, endless, err
	}
	found, reached := t.extents(n, req.Offset, n.Size, stepWork)
	for _, e := range found {
		list = append(list, e.Clip(0, n.Size).Proto())
	}
	if reached == n.Size {
		reached = endless
	}
	return list, reached, nil
}
