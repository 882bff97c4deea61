package namespace_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/internal/extent"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/history"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/kv/kvtest"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/master/replica/writeset"
	"github.com/dfs/dfs/proto/pb"
)

// world is a namespace in memory. Its model of a snapshot is a description of the
// live tree, made at that instant.
type world struct {
	*testing.T
	*rand.Rand
	store *kvtest.Memory
	ids   uint64
	// used is the block accounting, by block and inode.
	used map[[2]uint64]int64
	// origins has the first block of each one that compaction made, which holds the
	// same bytes at the same offsets.
	origins   map[uint64]uint64
	dirs      []uint64
	files     []uint64
	snapshots map[uint64]*frozen
}

type frozen struct {
	root uint64
	want []string
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		T: t, Rand: rand.New(rand.NewPCG(seed, 0)), store: new(kvtest.Memory), ids: posix.RootIno,
		used: map[[2]uint64]int64{}, origins: map[uint64]uint64{}, dirs: []uint64{posix.RootIno}, snapshots: map[uint64]*frozen{},
	}
	w.must(func(t *namespace.Tx) { t.Format() })
	return w
}

func (w *world) Synced(kv.Txn, uint64) uint64 { return 1 << 63 }

func (w *world) Reference(_ kv.Txn, block, ino uint64, delta int64) {
	use := [2]uint64{block, ino}
	if w.used[use] += delta; w.used[use] == 0 {
		delete(w.used, use)
	} else if w.used[use] < 0 || block == 0 {
		w.Fatalf("inode %#x uses %d bytes of block %d", ino, w.used[use], block)
	}
}

func (w *world) newID() uint64 { w.ids++; return w.ids }

// draft counts what a transaction writes.
type draft struct {
	*kvtest.Memory
	keys, bytes int
}

func (d *draft) Set(key, value []byte) {
	d.keys, d.bytes = d.keys+1, d.bytes+len(key)+len(value)
	d.Memory.Set(key, value)
}

// do runs an operation as the master does: in steps, and not at all if it fails.
func (w *world) do(op func(*namespace.Tx) error) error {
	for {
		d := &draft{Memory: w.store.Copy()}
		h := history.Wrap(d)
		t := &namespace.Tx{KV: h, History: h, Blocks: w, Caller: &pb.Caller{}, NewID: w.newID, Now: int64(w.newID())}
		err := op(t)
		if err != nil && !errors.Is(err, namespace.ErrAgain) {
			return err
		}
		if t.Finish(); d.keys > writeset.MaxKeys || d.bytes > writeset.MaxBytes {
			w.Fatalf("a transaction wrote %d keys and %d bytes", d.keys, d.bytes)
		}
		if w.store = d.Memory; err == nil {
			return nil
		}
	}
}

func (w *world) must(op func(*namespace.Tx)) {
	require.NoError(w, w.do(func(t *namespace.Tx) error { op(t); return nil }))
}

// reader sees the store as it is.
func (w *world) reader() *namespace.Tx {
	h := history.Wrap(w.store)
	return &namespace.Tx{KV: h, History: h, Caller: &pb.Caller{}}
}

// describe lists all that a client can find out about a tree.
func (w *world) describe(path string, ino uint64) (lines []string) {
	t := w.reader()
	n, err := t.Inode(ino)
	require.NoError(w, err, path)
	var parents []uint64
	for dir, names := range t.Parents(n) {
		parents = append(parents, posix.Live(dir), names)
	}
	line := fmt.Sprint(path, " ", posix.Live(n.Ino), n.Mode, n.Nlink, n.Size, n.Allocated, n.Ctime, parents)
	for _, x := range t.Xattrs(n).List {
		line += fmt.Sprintf(" %s=%.8x", x.Name, x.Value)
	}
	if posix.IsRegular(n) {
		line += fmt.Sprint(w.contents(ino))
	}
	if !posix.IsDir(n) {
		return []string{line}
	}
	for _, name := range names {
		child, err := w.reader().Lookup(&pb.Lookup{Dir: ino, Name: []byte(name)})
		require.NoError(w, err)
		line += fmt.Sprint(" ", posix.Live(child))
	}
	lines = append(lines, line)
	for _, e := range w.entries(ino) {
		require.Equal(w, posix.Tag(ino), posix.Tag(e.Ino))
		lines = append(lines, w.describe(fmt.Sprint(path, "/", string(e.Name), "@", e.Cookie), e.Ino)...)
	}
	return lines
}

func (w *world) entries(dir uint64) (all []*pb.Entry) {
	for after, end := uint64(0), false; !end; {
		t := w.reader()
		var err error
		end, err = t.List(&pb.List{Dir: dir, After: after})
		require.NoError(w, err)
		for _, e := range t.Entries {
			all, after = append(all, e), e.Cookie
		}
	}
	return all
}

// contents returns a file's extents as if nothing had been compacted.
func (w *world) contents(ino uint64) []extent.Extent {
	var m extent.Map
	for at := uint64(0); at <= posix.MaxFileSize; {
		list, reached, err := w.reader().MapExtents(&pb.MapExtents{Ino: ino, Offset: at})
		require.NoError(w, err)
		require.Greater(w, reached, at)
		for _, p := range list {
			e := extent.FromProto(p)
			if first, moved := w.origins[e.Block]; moved {
				e.Block = first
			}
			m.Put(e)
		}
		at = reached
	}
	return slices.Collect(m.All())
}

func (w *world) snapshot() (id uint64) {
	s := &pb.Snapshot{Id: w.newID(), Name: fmt.Sprint(w.ids)}
	w.must(func(t *namespace.Tx) {
		require.True(w, t.History.Begin(s, func(uint64) bool { return false }))
		t.History.Publish(s, 0)
	})
	root, err := w.reader().Lookup(&pb.Lookup{Dir: posix.SnapshotsDir(posix.RootIno), Name: []byte(s.Name)})
	require.NoError(w, err)
	w.snapshots[s.Id] = &frozen{root, w.describe("", posix.RootIno)}
	return s.Id
}

func (w *world) retire(id uint64) {
	w.must(func(t *namespace.Tx) { t.History.Retire(t.History.Snapshot(id), 0) })
	_, err := w.reader().Inode(w.snapshots[id].root)
	require.Equal(w, syscall.ESTALE, err)
	delete(w.snapshots, id)
}

func (w *world) clearStep() (worked bool) {
	w.must(func(t *namespace.Tx) { worked = t.ClearSnapshots() })
	return worked
}

func (w *world) tidyStep(held bool) (worked bool) {
	w.must(func(t *namespace.Tx) {
		for _, c := range namespace.Chores(t.KV, 0, w.ids+1, 64) {
			if worked = true; t.Tidy(c, held) == namespace.Unfinished {
				return
			}
		}
	})
	return worked
}

// check compares the snapshots with the model, and the accounting with the extents.
func (w *world) check() {
	for _, s := range w.snapshots {
		if got := w.describe("", s.root); !slices.Equal(s.want, got) {
			require.Equal(w, s.want, got)
		}
	}
	used := map[[2]uint64]int64{}
	for _, ino := range w.stored() {
		for _, e := range w.storedExtents(ino) {
			used[[2]uint64{e.Block, ino}] += int64(e.Length)
		}
	}
	require.True(w, maps.Equal(used, w.used), "the accounting disagrees with the extents")
}

func (w *world) stored() (inos []uint64) {
	w.store.Scan(kv.Inodes.Key(), nil, func(key, _ []byte) bool { inos = append(inos, kv.Number(key, 0)); return true })
	return inos
}

func (w *world) storedExtents(ino uint64) (all []extent.Extent) {
	n, err := w.reader().Peek(ino)
	require.NoError(w, err)
	for at, more := uint64(0), true; more; {
		var list []extent.Extent
		list, more = w.reader().StoredExtents(n, at, 100)
		for _, e := range list {
			all, at = append(all, e), e.End()
		}
	}
	return all
}

// compact moves all uses of a block to a new one, which must free it.
func (w *world) compact(block uint64) {
	fresh := w.newID()
	if w.origins[fresh] = w.origins[block]; w.origins[fresh] == 0 {
		w.origins[fresh] = block
	}
	var moves []namespace.Move
	for _, ino := range w.stored() {
		if n, _ := w.reader().Peek(ino); n.Mode == 0 || w.used[[2]uint64{block, ino}] == 0 {
			continue // it is being freed
		}
		for _, e := range w.storedExtents(ino) {
			if e.Block == block {
				moves = append(moves, namespace.Move{Ino: ino, From: e, Block: fresh, Offset: e.BlockOffset})
			}
		}
	}
	moved := slices.Clone(moves)
	for len(moves) > 0 {
		t := &namespace.Tx{KV: w.store, Blocks: w}
		moves = t.Relocate(moves)
		t.Finish()
	}
	for _, m := range moved {
		require.Zero(w, w.used[[2]uint64{block, m.Ino}])
	}
}

// finish deletes all snapshots and files, after which nothing may be left.
func (w *world) finish() {
	w.check()
	for _, id := range w.Perm(len(w.snapshots)) {
		ids := slices.Sorted(maps.Keys(w.snapshots))
		w.retire(ids[id%len(ids)])
		for w.clearStep() {
		}
		w.check()
	}
	w.empty(posix.RootIno)
	for w.tidyStep(false) || w.clearStep() {
	}
	require.Empty(w, w.used)
	w.store.Scan(nil, nil, func(key, _ []byte) bool {
		require.True(w, kv.Space(key[0]) == kv.Counters || string(key) == string(kv.Inodes.Key(posix.RootIno)), "key %q is left", key)
		return true
	})
}

func (w *world) empty(dir uint64) {
	for _, e := range w.entries(dir) {
		if e.Type == syscall.S_IFDIR {
			w.empty(e.Ino)
		}
		w.must(func(t *namespace.Tx) {
			require.NoError(w, t.Remove(&pb.Remove{Dir: dir, Name: e.Name, Directory: e.Type == syscall.S_IFDIR}))
		})
	}
}

func (w *world) create(dir uint64, name string, mode uint32) (ino uint64) {
	_ = w.do(func(t *namespace.Tx) error {
		n, _, err := t.Create(&pb.Create{Dir: dir, Name: []byte(name), Mode: mode, Open: name == ""})
		ino = n.GetIno()
		return err
	})
	return ino
}

// write commits count extents of a new block, with stride between their starts.
func (w *world) write(ino, offset, length, stride uint64, count int) {
	var m extent.Map
	for block, i := w.newID(), uint64(0); i < uint64(count); i++ {
		m.Put(extent.Extent{Offset: offset + i*stride, Length: length, Block: block, BlockOffset: i * (length + 1)})
	}
	for m.Len() > 0 {
		req := &pb.Commit{Ino: ino}
		for e := range m.All() {
			req.Extents = append(req.Extents, e.Proto())
		}
		var taken uint64
		if w.do(func(t *namespace.Tx) (err error) { taken, err = t.Commit(req); return err }) != nil {
			return
		}
		require.NotZero(w, taken)
		for _, e := range req.Extents {
			part := min(taken, e.Length)
			m.Clear(e.Offset, e.Offset+part)
			taken -= part
		}
	}
}

func (w *world) truncate(ino, size uint64) {
	_ = w.do(func(t *namespace.Tx) error { return t.SetAttr(&pb.SetAttr{Ino: ino, Size: &size}) })
}
