package namespace_test

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/internal/extent"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

var rounds = flag.Int("rounds", 1, "multiplies the seeds of the snapshot model")

var names = []string{"a", "ab", "a\x01", "b", "c"}

func choose[T any](w *world, list []T) (choice T) {
	if len(list) > 0 {
		choice = list[w.IntN(len(list))]
	}
	return choice
}

// step makes a random call, which may well fail. Files have up to scale extents.
func (w *world) step(scale int) {
	dir, file, name := choose(w, w.dirs), choose(w, w.files[max(len(w.files)-6, 0):]), []byte(choose(w, names))
	offset, length := w.Uint64N(uint64(4*scale)), 1+w.Uint64N(uint64(2*scale))
	s := w.snapshots[choose(w, slices.Sorted(maps.Keys(w.snapshots)))]
	try := func(op func(*namespace.Tx) error) { _ = w.do(op) }
	switch w.IntN(24) {
	case 0:
		if ino := w.create(dir, string(name), syscall.S_IFDIR); ino != 0 && len(w.dirs) < 4 {
			w.dirs = append(w.dirs, ino)
		}
	case 1, 2:
		if ino := w.create(dir, choose(w, append(names, "")), syscall.S_IFREG); ino != 0 {
			w.files = append(w.files, ino)
		}
	case 3, 4, 5:
		try(func(t *namespace.Tx) error {
			return t.Remove(&pb.Remove{Dir: dir, Name: name, Directory: w.IntN(4) == 0})
		})
	case 6:
		try(func(t *namespace.Tx) error { return t.Link(&pb.Link{Ino: file, Dir: dir, Name: name}, true) })
	case 7:
		req := &pb.Rename{FromDir: dir, FromName: name, ToDir: choose(w, w.dirs), ToName: []byte(choose(w, names))}
		req.Flags = choose(w, []uint32{0, unix.RENAME_EXCHANGE})
		try(func(t *namespace.Tx) error { return t.Rename(req) })
	case 8:
		req := &pb.SetXattr{Ino: file, Name: []byte("user.x"), Value: fmt.Append(nil, offset), Remove: w.IntN(3) == 0}
		try(func(t *namespace.Tx) error { return t.SetXattr(req) })
	case 9, 10:
		w.write(file, offset, length, 0, 1)
	case 11, 12, 13:
		w.write(file, offset/2, 1, 1+w.Uint64N(3), 1+w.IntN(scale))
	case 14:
		w.truncate(file, offset*w.Uint64N(2))
	case 15:
		req := &pb.Fallocate{Ino: file, Offset: offset, Length: length, Mode: unix.FALLOC_FL_ZERO_RANGE}
		try(func(t *namespace.Tx) error { _, err := t.Fallocate(req); return err })
	case 16:
		req := &pb.Clone{From: choose(w, w.files), To: file, ToOffset: offset, Length: length}
		if s != nil {
			req.From = posix.Beside(s.root, req.From)
		}
		try(func(t *namespace.Tx) error { _, err := t.Clone(req); return err })
	case 17:
		w.tidyStep(w.IntN(2) == 0)
	case 18:
		blocks := slices.SortedFunc(maps.Keys(w.used), func(a, b [2]uint64) int { return slices.Compare(a[:], b[:]) })
		w.compact(choose(w, blocks)[0])
	case 19, 20:
		if len(w.snapshots) < 5 {
			w.snapshot()
		}
	case 21:
		if s != nil {
			w.retire(choose(w, slices.Sorted(maps.Keys(w.snapshots))))
		}
	default:
		w.clearStep()
	}
}

func TestSnapshotsMatchTheModel(t *testing.T) {
	for _, run := range []struct{ seeds, steps, scale, checkEvery int }{{40, 300, 12, 10}, {1, 150, 3000, 50}} {
		for seed := range run.seeds * *rounds {
			t.Run(fmt.Sprint("scale ", run.scale, " seed ", seed), func(t *testing.T) {
				w := newWorld(t, uint64(seed))
				for i := range run.steps {
					if w.step(run.scale); i%run.checkEvery == 0 {
						w.check()
					}
				}
				w.finish()
			})
		}
	}
}

func TestSnapshotsOfAHugeFileInTheMiddleOfATruncate(t *testing.T) {
	w := newWorld(t, 0)
	file := w.create(posix.RootIno, "a", syscall.S_IFREG)
	w.write(file, 0, 1, 2, 6000)
	w.snapshot()
	w.write(file, 0, 2, 5, 1500)
	second := w.snapshot()
	w.truncate(file, 10)
	n, _ := w.reader().Peek(file)
	require.True(t, n.Trimming)
	w.snapshot()
	w.retire(second)
	w.write(file, 0, 20_000, 0, 1)
	for w.clearStep() {
	}
	w.finish()
}

func TestSnapshotsOfALargeDirectoryAndManyLinks(t *testing.T) {
	w := newWorld(t, 0)
	file := w.create(posix.RootIno, "a", syscall.S_IFREG)
	for round := range 3 {
		for i := range 12 {
			dir := w.create(posix.RootIno, fmt.Sprint("d", round, i), syscall.S_IFDIR)
			require.NoError(t, w.do(func(t *namespace.Tx) error { return t.Link(&pb.Link{Ino: file, Dir: dir, Name: []byte("a")}, false) }))
		}
		w.snapshot()
	}
	for i := range 1100 {
		w.create(posix.RootIno, fmt.Sprint(i), syscall.S_IFIFO)
	}
	w.snapshot()
	for i := range 550 {
		require.NoError(t, w.do(func(t *namespace.Tx) error {
			return t.Remove(&pb.Remove{Dir: posix.RootIno, Name: fmt.Append(nil, 2*i)})
		}))
	}
	w.check()
	w.empty(posix.RootIno)
	w.finish()
}

func TestLargeXattrsAreSavedAndPassedOnInSteps(t *testing.T) {
	w := newWorld(t, 0)
	for i := range 40 {
		file := w.create(posix.RootIno, fmt.Sprint(i), syscall.S_IFREG)
		for _, name := range names[:3] {
			req := &pb.SetXattr{Ino: file, Name: []byte("user." + name), Value: make([]byte, posix.MaxXattrValue)}
			require.NoError(t, w.do(func(t *namespace.Tx) error { return t.SetXattr(req) }))
		}
	}
	w.snapshot()
	second := w.snapshot()
	w.empty(posix.RootIno)
	for w.tidyStep(false) {
	}
	for w.retire(second); w.clearStep(); {
	}
	w.finish()
}

func TestWhatNoSnapshotShowsIsNotKept(t *testing.T) {
	w := newWorld(t, 0)
	churn := func() {
		w.write(w.create(posix.RootIno, "a", syscall.S_IFREG), 0, 10, 0, 1)
		w.empty(posix.RootIno)
	}
	churn()
	w.snapshot() // The file has no name, but is not freed yet.
	churn()
	w.tidyStep(false)
	require.Empty(t, w.used)
	keys := w.store.Len()
	for range 10 {
		churn()
		w.tidyStep(false)
	}
	require.Equal(t, keys, w.store.Len())
}

func TestALostTailIsAHoleInASnapshot(t *testing.T) {
	w := newWorld(t, 0)
	file := w.create(posix.RootIno, "a", syscall.S_IFREG)
	w.write(file, 0, 100, 0, 1)
	block := w.contents(file)[0].Block
	root := w.snapshots[w.snapshot()].root
	w.write(file, 50, 30, 0, 1)
	for _, ino := range w.stored()[1:] {
		ns := &namespace.Tx{KV: w.store, Blocks: w, NewID: w.newID}
		require.True(t, ns.DropTail(ino, block, 60))
		ns.Finish()
	}
	require.Equal(t, []extent.Extent{{Length: 60, Block: block}}, w.contents(posix.Beside(root, file)))
}

func TestShadowsAndLaterInodesAreOutOfReach(t *testing.T) {
	w := newWorld(t, 0)
	file := w.create(posix.RootIno, "a", syscall.S_IFREG)
	w.write(file, 0, 100, 0, 1)
	root := w.snapshots[w.snapshot()].root
	w.truncate(file, 0)
	shadow := slices.Max(w.stored())
	require.True(t, posix.IsShadow(shadow))
	for _, ino := range []uint64{shadow, posix.Beside(root, shadow), posix.Beside(root, w.create(posix.RootIno, "b", syscall.S_IFREG))} {
		_, err := w.reader().Inode(ino)
		require.Equal(t, syscall.ESTALE, err)
	}
}
