package vfs

import (
	"context"
	"syscall"

	"github.com/dfs/dfs/internal/extent"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

func (v *FS) cacheExtent(n *inode, e extent.Extent) {
	if n.extents != nil {
		v.extents -= n.extents.Len()
		n.extents.Put(e)
		v.extents += n.extents.Len()
	}
}

// storedExtents visits the committed extents and holes from start on, up to end or
// to the first offset that is not cached, which it returns.
func (n *inode) storedExtents(start, end uint64, visit func(extent.Extent)) uint64 {
	at, stored := start, min(end, n.stored.Size)
	if !n.stored.Spilled {
		for _, p := range n.stored.Extents {
			if e := extent.FromProto(p).Clip(at, stored); e.Length > 0 {
				if e.Offset > at {
					visit(extent.Hole(at, e.Offset))
				}
				visit(e)
				at = e.End()
			}
		}
	} else if at < stored {
		if n.extents == nil {
			return at
		}
		for e := range n.extents.Within(at, stored) {
			if e.Offset > at {
				break
			}
			visit(e)
			at = e.End()
		}
		if at < stored {
			return at
		}
	}
	if at < end {
		visit(extent.Hole(at, end))
	}
	return end
}

// mapped runs use at an instant at which n is up to date, and its extents from
// start to end are cached.
func (v *FS) mapped(ctx context.Context, n *inode, start, end uint64, use func()) error {
	missing := start
	try := func() {
		if missing = n.storedExtents(start, end, func(extent.Extent) {}); missing == end {
			use()
		}
	}
	if err := v.current(ctx, n, try); err != nil {
		return err
	}
	for missing < end {
		from := missing
		_, err := v.do(ctx, call{
			request: &pb.Request{Op: &pb.Request_MapExtents{MapExtents: &pb.MapExtents{Ino: n.ino, Offset: from}}},
			use: func(r *pb.Reply) {
				if n.extents == nil {
					n.extents = new(extent.Map)
				}
				v.cacheExtent(n, extent.Hole(from, r.Count))
				for _, e := range r.Extents {
					v.cacheExtent(n, extent.FromProto(e))
				}
				try()
			},
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// remap forgets the extents of n, which compaction changes without a recall.
func (v *FS) remap(ctx context.Context, n *inode) error {
	v.dropBytes(n)
	return v.acquire(ctx, nil, &pb.Acquire{Ino: n.ino}, func() {})
}

// Remap makes Extents name the blocks that hold the bytes now.
func (f *File) Remap(ctx context.Context) error {
	if err := f.enter(); err != nil {
		return err
	}
	defer f.leave()
	return f.v.remap(ctx, f.n)
}

// Extents commits the buffered bytes, and then visits the file's extents and holes
// from an offset to its end, until visit returns false.
func (f *File) Extents(ctx context.Context, offset uint64, visit func(extent.Extent) bool) error {
	const window = 1 << 30
	for {
		list, more, err := f.extents(ctx, offset, offset+window)
		if err != nil {
			return err
		}
		for _, e := range list {
			if offset = e.End(); !visit(e) {
				return nil
			}
		}
		if !more {
			return nil
		}
	}
}

// extents returns a part of the map from start on. A hole may reach beyond end.
func (f *File) extents(ctx context.Context, start, end uint64) (list []extent.Extent, more bool, err error) {
	if err := f.enter(); err != nil {
		return nil, false, err
	}
	defer f.leave()
	v, n := f.v, f.n
	if err := v.flush(ctx, n, false); err != nil || start >= posix.MaxFileSize {
		return nil, false, err
	}
	err = v.mapped(ctx, n, start, start+1, func() {
		if size := n.stored.Size; start < size {
			collect := func(e extent.Extent) { list = append(list, e) }
			if n.storedExtents(start, min(end, size), collect); len(list) == 1 && list[0].Block == 0 {
				list = nil
				n.storedExtents(start, size, collect)
			}
			more = list[len(list)-1].End() < size
		}
	})
	return list, more, err
}

// Seek returns the first offset, from the given one on, that is in a hole or in
// data. The end of the file counts as a hole.
func (f *File) Seek(ctx context.Context, offset uint64, hole bool) (uint64, error) {
	found, inside := false, false
	err := f.Extents(ctx, offset, func(e extent.Extent) bool {
		if inside, found = true, e.Block == 0 == hole; !found {
			offset = e.End()
		}
		return !found
	})
	if err == nil && !found && (!hole || !inside) {
		err = syscall.ENXIO
	}
	return offset, err
}

// Locate returns the replicas of a block, nearest first.
func (v *FS) Locate(ctx context.Context, block uint64) (*pb.Block, error) {
	return blockMaster{v}.Locate(ctx, block)
}
