package namespace

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/kv/kvtest"
	"github.com/dfs/dfs/proto/pb"
)

// fixture is a namespace in memory, with the block accounting.
type fixture struct {
	*testing.T
	store  *kvtest.Memory
	ids    uint64
	used   map[reference]int64
	synced uint64
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, store: new(kvtest.Memory), ids: posix.RootIno, used: map[reference]int64{}, synced: endless}
	f.must(func(t *Tx) error { t.Format(); return nil })
	return f
}

func (f *fixture) Synced(kv.Txn, uint64) uint64 { return f.synced }

func (f *fixture) Reference(_ kv.Txn, block, ino uint64, delta int64) {
	if f.used[reference{block, ino}] += delta; f.used[reference{block, ino}] == 0 {
		delete(f.used, reference{block, ino})
	}
}

// do runs an operation as the master does: in steps, and not at all if it fails.
func (f *fixture) do(op func(*Tx) error) error {
	for {
		draft := f.store.Copy()
		t := &Tx{KV: draft, Blocks: f, Caller: &pb.Caller{}, NewID: func() uint64 { f.ids++; return f.ids }}
		err := op(t)
		if err != nil && !errors.Is(err, ErrAgain) {
			return err
		}
		t.Finish()
		require.Less(f, t.work, 3*stepWork)
		if f.store = draft; err == nil {
			return nil
		}
	}
}

func (f *fixture) must(op func(*Tx) error) { require.NoError(f, f.do(op)) }

func (f *fixture) create(name string) (ino uint64) {
	f.must(func(t *Tx) error {
		n, _, err := t.Create(&pb.Create{Dir: posix.RootIno, Name: []byte(name), Mode: syscall.S_IFREG})
		ino = n.GetIno()
		return err
	})
	return ino
}

func (f *fixture) inode(ino uint64) (n *pb.Inode) {
	f.must(func(t *Tx) (err error) { n, err = t.Inode(ino); return err })
	return n
}

func (f *fixture) commit(ino uint64, list ...*pb.Extent) error {
	for len(list) > 0 {
		var count uint64
		if err := f.do(func(t *Tx) (err error) { count, err = t.Commit(&pb.Commit{Ino: ino, Extents: list}); return err }); err != nil {
			return err
		}
		for ; len(list) > 0 && count >= list[0].Length; list = list[1:] {
			count -= list[0].Length
		}
		if count > 0 {
			list[0].Offset, list[0].BlockOffset, list[0].Length = list[0].Offset+count, list[0].BlockOffset+count, list[0].Length-count
		}
	}
	return nil
}

type source struct{ block, offset uint64 }

func (f *fixture) contents(ino uint64) []source {
	got := make([]source, f.inode(ino).Size)
	for at := uint64(0); at < endless; {
		f.must(func(t *Tx) (err error) {
			var list []*pb.Extent
			list, at, err = t.MapExtents(&pb.MapExtents{Ino: ino, Offset: at})
			for _, e := range list {
				for i := range e.Length {
					got[e.Offset+i] = source{e.Block, e.BlockOffset + i}
				}
			}
			return err
		})
	}
	return got
}

func (f *fixture) tidy(held bool) {
	for _, chore := range Chores(f.store, 0, endless, 1000) {
		for progress := Unfinished; progress == Unfinished; {
			f.must(func(t *Tx) error { progress = t.Tidy(chore, held); return nil })
		}
	}
}

func resized(bytes []source, size uint64) []source {
	return append(bytes[:min(uint64(len(bytes)), size)], make([]source, size-min(uint64(len(bytes)), size))...)
}

// The large files have more extents than one transaction takes.
func TestExtentsAndAccountingAgreeWithAModel(t *testing.T) {
	for span, rounds := range map[uint64]int{40: 2000, 8 * stepWork: 25} {
		f, random := newFixture(t), rand.New(rand.NewPCG(span, 7))
		empty := f.store.Len()
		inos := [2]uint64{f.create("0"), f.create("1")}
		var want [2][]source
		for range rounds {
			i, start := random.IntN(2), random.Uint64N(span/2)
			end := start + 1 + random.Uint64N(span-start)
			switch random.IntN(6) {
			case 0:
				f.must(func(t *Tx) error { return t.SetAttr(&pb.SetAttr{Ino: inos[i], Size: &start}) })
				want[i] = resized(want[i], start)
			case 1:
				want[i] = resized(want[i], max(uint64(len(want[i])), end))
				clear(want[i][start:end])
				for count := uint64(0); start < end; start += count {
					f.must(func(t *Tx) (err error) {
						count, err = t.Fallocate(&pb.Fallocate{Ino: inos[i], Offset: start, Length: end - start, Mode: unix.FALLOC_FL_ZERO_RANGE})
						return err
					})
				}
			case 2:
				for at, count := uint64(0), uint64(1); count > 0; at += count {
					f.must(func(t *Tx) (err error) {
						count, err = t.Clone(&pb.Clone{From: inos[1-i], FromOffset: at, To: inos[i], ToOffset: start + at, Length: end - start - at})
						return err
					})
				}
				if n := min(uint64(len(want[1-i])), end-start); n > 0 {
					want[i] = resized(want[i], max(uint64(len(want[i])), start+n))
					copy(want[i][start:], want[1-i][:n])
				}
			default:
				var list []*pb.Extent
				for longest := 1 + random.Uint64N(2)*span; start < end; start += 1 + random.Uint64N(2) {
					e := &pb.Extent{Offset: start, Length: 1 + random.Uint64N(longest), Block: 1 + random.Uint64N(3), BlockOffset: start}
					want[i] = resized(want[i], max(uint64(len(want[i])), start+e.Length))
					for j := range e.Length {
						want[i][start+j] = source{e.Block, start + j}
					}
					list, start = append(list, e), start+e.Length-1
				}
				require.NoError(t, f.commit(inos[i], list...))
			}
			require.True(t, slices.Equal(want[i], f.contents(inos[i])))
		}

		f.tidy(true)
		used := map[reference]int64{}
		for i, ino := range inos {
			for _, s := range want[i] {
				used[reference{s.block, ino}]++
			}
			require.EqualValues(t, int64(len(want[i]))-used[reference{0, ino}], f.inode(ino).Allocated)
			delete(used, reference{0, ino})
			f.must(func(t *Tx) error { return t.Remove(&pb.Remove{Dir: posix.RootIno, Name: []byte{'0' + byte(i)}}) })
		}
		f.tidy(true)
		require.True(t, maps.Equal(used, f.used), "open files keep their blocks")
		f.tidy(false)
		require.Empty(t, f.used)
		require.Equal(t, empty, f.store.Len(), "no key is left behind")
	}
}

func TestReplacingBytesWaitsForTheNewOnesToBeSynced(t *testing.T) {
	f := newFixture(t)
	f.synced = 0
	old, fresh := f.create("old"), f.create("new")
	require.NoError(t, f.commit(old, &pb.Extent{Length: 10, Block: 1}))
	require.NoError(t, f.commit(fresh, &pb.Extent{Length: 10, Block: 2}))
	rename := func(from, to string) func(*Tx) error {
		return func(t *Tx) error {
			return t.Rename(&pb.Rename{FromDir: posix.RootIno, FromName: []byte(from), ToDir: posix.RootIno, ToName: []byte(to)})
		}
	}
	f.must(rename("new", "vacant"))
	replacements := []func(*Tx) error{
		func(t *Tx) error {
			_, err := t.Commit(&pb.Commit{Ino: old, Extents: []*pb.Extent{{Offset: 9, Length: 10, Block: 2}}})
			return err
		},
		func(t *Tx) error { _, err := t.Clone(&pb.Clone{From: fresh, To: old, Length: 10}); return err },
		rename("vacant", "old"),
	}
	for _, replace := range replacements {
		var unsynced *UnsyncedError
		require.ErrorAs(t, f.do(replace), &unsynced)
		require.Equal(t, []uint64{2, 10}, []uint64{unsynced.Marks[0].Block, unsynced.Marks[0].Length})
	}
	f.synced = 10
	for _, replace := range replacements {
		f.must(replace)
	}
}

func TestALostTailShortensAFileButNotBelowItsSyncedSize(t *testing.T) {
	f := newFixture(t)
	f.synced = 0
	plain, sized := f.create("plain"), f.create("sized")
	f.must(func(t *Tx) error { return t.SetAttr(&pb.SetAttr{Ino: sized, Size: new(uint64(7))}) })
	for ino, size := range map[uint64]uint64{plain: 5, sized: 7} {
		require.NoError(t, f.commit(ino,
			&pb.Extent{Length: 2, Block: 1, BlockOffset: 20}, &pb.Extent{Offset: 2, Length: 1, Block: 2},
			&pb.Extent{Offset: 3, Length: 6, Block: 1, BlockOffset: 8}))
		f.must(func(tx *Tx) error { require.True(t, tx.DropTail(ino, 1, 10)); return nil })
		require.Equal(t, resized([]source{{}, {}, {2, 0}, {1, 8}, {1, 9}}, size), f.contents(ino))
	}
}

func TestATailLostAcrossTwoBlocksLeavesNoZerosAtTheEnd(t *testing.T) {
	f := newFixture(t)
	f.synced = 0
	ino := f.create("f")
	require.NoError(t, f.commit(ino, &pb.Extent{Length: 4, Block: 1}, &pb.Extent{Offset: 4, Length: 4, Block: 2}))
	f.must(func(t *Tx) error { t.DropTail(ino, 1, 2); return nil })
	f.must(func(t *Tx) error { t.DropTail(ino, 2, 0); return nil })
	require.Equal(t, []source{{1, 0}, {1, 1}}, f.contents(ino))
}

func TestRewritingAFileLeavesFewDeletedKeysInTheWayOfScans(t *testing.T) {
	f := newFixture(t)
	ino := f.create("f")
	for round := range uint64(200) {
		for i := range uint64(20) {
			require.NoError(t, f.commit(ino, &pb.Extent{Offset: 1000 * i, Length: 1 + round, Block: 1 + round%2}))
		}
		n := f.inode(ino)
		require.EqualValues(t, 20, n.LiveKeys)
		require.LessOrEqual(t, n.DeadKeys, toleratedDeadKeys+n.LiveKeys)
	}
	require.NotZero(t, f.inode(ino).Generation)
}
