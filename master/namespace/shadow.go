package namespace

import (
	"fmt"
	"slices"
	"syscall"

	"github.com/dfs/dfs/internal/extent"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/history"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// When a range of a file first changes after a snapshot, its extents move to a
// shadow: a hidden file that belongs to the inode's version. A hole that gets filled
// goes there too, as an extent of block zero. A snapshot reads each range from the
// first shadow that has it, or else from the live file.
//
// A shadow is stored and accounted like any file. So compaction moves its bytes as
// it does those of others. Whatever it holds is as its origin had it at its data version.

const (
	// shadowWork bounds the extents that go to a shadow at once.
	shadowWork = 1024
	// minLayerWork extents are read from each shadow, however many a snapshot must consult.
	minLayerWork = 32
)

// preserve saves what snapshots need of a range of n, whose old extents are about to
// give way to others. It returns how far it got.
func (t *Tx) preserve(n *pb.Inode, start, end uint64, old, with []extent.Extent) (reached uint64) {
	keeper := t.History.Keeper(n.Ino)
	if keeper == nil || start >= keeper.Bound {
		return end
	}
	var pieces extent.Map
	for _, e := range with {
		pieces.Put(extent.Hole(e.Offset, e.End()).Clip(start, end))
	}
	for _, e := range old {
		pieces.Put(e.Clip(start, end))
	}
	return t.keep(keeper, &pieces, end)
}

// keep puts pieces, which lie below end, wherever the version's shadow has nothing
// yet. It returns how far it got.
func (t *Tx) keep(v *history.Version, pieces *extent.Map, end uint64) (reached uint64) {
	pieces.Clear(v.Bound, endless)
	list := slices.Collect(pieces.All())
	if len(list) == 0 {
		return end
	}
	if len(list) > shadowWork {
		list, end = list[:shadowWork], list[shadowWork].Offset
	}
	shadow, beyond := t.shadowOf(v), list[len(list)-1].End()+1
	// The neighbours come too, so that they can merge with the pieces.
	old, reached := t.extents(shadow, max(list[0].Offset, 1)-1, beyond, shadowWork)
	if reached < beyond {
		end = reached
	}
	t.work += len(old) + len(list)
	pieces.Clear(end, endless)
	for _, e := range old {
		pieces.Put(e)
	}
	if fresh := slices.Collect(pieces.All()); !slices.Equal(old, fresh) {
		t.exchange(shadow, old, fresh)
		kv.Store(t.KV, kv.Inodes.Key(shadow.Ino), shadow)
	}
	return end
}

// shadowOf loads or makes a shadow. It stays out of Used, which clients get to see.
func (t *Tx) shadowOf(v *history.Version) *pb.Inode {
	if v.Shadow == 0 {
		v.Shadow = posix.Shadow(t.NewID())
		t.History.Store(v)
		return &pb.Inode{
			Ino: v.Shadow, Origin: v.Inode.Ino, DataVersion: v.Inode.DataVersion,
			Mode: syscall.S_IFREG, Size: v.Bound, Replication: v.Inode.Replication,
		}
	}
	shadow, err := t.Peek(v.Shadow)
	if err != nil {
		t.KV.Fail(fmt.Errorf("the shadow of inode %d is missing", v.Inode.Ino))
		return &pb.Inode{Ino: v.Shadow}
	}
	return shadow
}

// frozenExtents is extents for a file in a snapshot.
func (t *Tx) frozenExtents(n *pb.Inode, start, end uint64, limit int) (list []extent.Extent, reached uint64) {
	chain := t.History.Chain(n.Ino)
	var m extent.Map
	reached = end
	lay := func(layer *pb.Inode) {
		var found []extent.Extent
		found, reached = t.extents(layer, start, reached, max(limit/(len(chain)+1), minLayerWork))
		for _, e := range found {
			m.Put(e)
		}
	}
	if live, err := t.Peek(posix.Live(n.Ino)); err == nil {
		lay(live)
	}
	for _, v := range slices.Backward(chain) {
		if m.Clear(v.Bound, endless); v.Shadow != 0 {
			lay(t.shadowOf(v))
		}
	}
	if reached >= n.Size {
		reached = end
	}
	list = withoutHoles(slices.Collect(m.Within(start, min(reached, n.Size))))
	if len(list) > limit {
		return list[:limit], list[limit].Offset
	}
	return list, reached
}

func withoutHoles(list []extent.Extent) []extent.Extent {
	return slices.DeleteFunc(list, func(e extent.Extent) bool { return e.Block == 0 })
}

// ClearSnapshots does a step of returning the space of deleted snapshots, and
// reports whether there was one to do. Nothing that a client can see changes.
func (t *Tx) ClearSnapshots() (worked bool) { return t.History.Clear(t.bequeath) }

func (t *Tx) bequeath(v, heir *history.Version) (done bool) {
	if t.work >= shadowWork {
		return false
	}
	shadow := t.shadowOf(v)
	list, reached := t.extents(shadow, v.Cleared, endless, shadowWork)
	if heir != nil {
		var pieces extent.Map
		for _, e := range list {
			pieces.Put(e)
		}
		reached = t.keep(heir, &pieces, reached)
	}
	var left []extent.Extent
	for _, e := range list {
		if e = e.Clip(reached, endless); e.Length > 0 {
			left = append(left, e)
		}
	}
	t.work += len(list)
	t.exchange(shadow, list, left)
	if !shadow.Spilled && len(shadow.Extents) == 0 {
		t.KV.Delete(kv.Inodes.Key(shadow.Ino))
		return true
	}
	// At the end it starts again, for what writers have added behind it.
	v.Cleared, shadow.DataVersion = reached%endless, t.NewID()
	t.History.Store(v)
	kv.Store(t.KV, kv.Inodes.Key(shadow.Ino), shadow)
	return false
}
