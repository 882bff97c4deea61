// Package extent maps ranges of a file to ranges of blocks.
package extent

import (
	"iter"

	"github.com/tidwall/btree"

	"github.com/dfs/dfs/proto/pb"
)

// Extent says that Length bytes at Offset are found in Block at BlockOffset.
// Block zero is a hole.
type Extent struct {
	Offset, Length, Block, BlockOffset uint64
}

// Hole is the range [start, end) without bytes.
func Hole(start, end uint64) Extent {
	// With this block offset, holes split and merge like any other extent.
	return Extent{Offset: start, Length: end - start, BlockOffset: start}
}

// FromProto converts from the wire form.
func FromProto(e *pb.Extent) Extent {
	return Extent{e.GetOffset(), e.GetLength(), e.GetBlock(), e.GetBlockOffset()}
}

// Proto converts to the wire form.
func (e Extent) Proto() *pb.Extent {
	return &pb.Extent{Offset: e.Offset, Length: e.Length, Block: e.Block, BlockOffset: e.BlockOffset}
}

// End is the file offset after the last byte.
func (e Extent) End() uint64 { return e.Offset + e.Length }

// BlockEnd is the block offset after the last byte.
func (e Extent) BlockEnd() uint64 { return e.BlockOffset + e.Length }

// Clip returns the part of e within [start, end), which may be empty.
func (e Extent) Clip(start, end uint64) Extent {
	start, end = max(start, e.Offset), min(end, e.End())
	if start >= end {
		return Extent{}
	}
	return Extent{start, end - start, e.Block, e.BlockOffset + start - e.Offset}
}

func (e Extent) continues(before Extent) bool {
	return before.End() == e.Offset && before.Block == e.Block && before.BlockEnd() == e.BlockOffset
}

// Map holds disjoint extents, with adjacent ones merged. The zero value is empty.
type Map struct {
	byEnd btree.Map[uint64, Extent]
}

// Len counts the extents.
func (m *Map) Len() int { return m.byEnd.Len() }

// Last returns the extent with the highest offset.
func (m *Map) Last() (Extent, bool) {
	_, e, ok := m.byEnd.Max()
	return e, ok
}

// After returns the first extent that ends beyond offset.
func (m *Map) After(offset uint64) (found Extent, ok bool) {
	m.byEnd.Ascend(offset+1, func(_ uint64, e Extent) bool {
		found, ok = e, true
		return false
	})
	return found, ok
}

// Put adds e in place of whatever it overlaps.
func (m *Map) Put(e Extent) {
	if e.Length == 0 {
		return
	}
	m.Clear(e.Offset, e.End())
	if before, ok := m.byEnd.Get(e.Offset); ok && e.continues(before) {
		m.byEnd.Delete(before.End())
		before.Length += e.Length
		e = before
	}
	if after, ok := m.After(e.End()); ok && after.continues(e) {
		e.Length += after.Length
	}
	m.byEnd.Set(e.End(), e)
}

// Clear removes everything within [start, end).
func (m *Map) Clear(start, end uint64) {
	for start < end {
		e, ok := m.After(start)
		if !ok || e.Offset >= end {
			return
		}
		m.byEnd.Delete(e.End())
		for _, rest := range [...]Extent{e.Clip(0, start), e.Clip(end, e.End())} {
			if rest.Length > 0 {
				m.byEnd.Set(rest.End(), rest)
			}
		}
	}
}

// Within yields the parts of extents within [start, end), in order. The map must
// not change meanwhile.
func (m *Map) Within(start, end uint64) iter.Seq[Extent] {
	return func(yield func(Extent) bool) {
		if start < end {
			m.byEnd.Ascend(start+1, func(_ uint64, e Extent) bool {
				return e.Offset < end && yield(e.Clip(start, end))
			})
		}
	}
}

// All yields every extent, in order.
func (m *Map) All() iter.Seq[Extent] { return m.Within(0, ^uint64(0)) }

// Backward yields every extent, from the last to the first.
func (m *Map) Backward() iter.Seq[Extent] {
	return func(yield func(Extent) bool) {
		m.byEnd.Reverse(func(_ uint64, e Extent) bool { return yield(e) })
	}
}
