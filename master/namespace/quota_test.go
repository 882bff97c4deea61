package namespace

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// limited runs an operation as a session does: with its quotas enforced.
func (f *fixture) limited(op func(*Tx) error) error {
	surveys := new(Surveys)
	return f.do(func(t *Tx) error {
		t.Surveys = surveys
		if err := op(t); err != nil {
			return err
		}
		return t.CheckQuotas()
	})
}

func (f *fixture) make(dir uint64, name string, mode uint32) (ino uint64, err error) {
	err = f.limited(func(t *Tx) error {
		n, _, err := t.Create(&pb.Create{Dir: dir, Name: []byte(name), Mode: mode, Open: name == ""})
		ino = n.GetIno()
		return err
	})
	return ino, err
}

func (f *fixture) mustMake(dir uint64, name string, mode uint32) uint64 {
	ino, err := f.make(dir, name, mode)
	require.NoError(f, err)
	return ino
}

func (f *fixture) grow(ino, offset, length uint64) error {
	return f.limited(func(t *Tx) error {
		_, err := t.Commit(&pb.Commit{Ino: ino, Extents: []*pb.Extent{{Offset: offset, Length: length, Block: 7}}})
		return err
	})
}

func (f *fixture) move(fromDir uint64, from string, toDir uint64, to string, flags uint32) error {
	return f.limited(func(t *Tx) error {
		return t.Rename(&pb.Rename{FromDir: fromDir, FromName: []byte(from), ToDir: toDir, ToName: []byte(to), Flags: flags})
	})
}

func (f *fixture) setQuota(dir uint64, change *pb.QuotaChange) {
	f.must(func(t *Tx) error { return t.SetQuota(must(t.Inode(dir)), change) })
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (f *fixture) recountStep() (done bool) {
	f.must(func(t *Tx) error { done = t.Recount(); return nil })
	return done
}

// usageOf finishes the counting, and returns the bytes and files.
func (f *fixture) usageOf(dir uint64) [2]uint64 {
	for !f.recountStep() {
	}
	q := (&Tx{KV: f.store}).Quota(f.inode(dir).Quota)
	return [2]uint64{q.Bytes, q.Files}
}

// entries returns all names in the filesystem.
func (f *fixture) entries() (list []*pb.Entry) {
	f.store.Scan(kv.Names.Key(), nil, func(key, value []byte) bool {
		e := new(pb.Entry)
		kv.Decode(f.store, key, value, e)
		e.Dir, e.Name = kv.Number(key, 0), key[len(kv.Names.Key(0)):]
		list = append(list, e)
		return true
	})
	return list
}

// requireTruth compares the records with a walk down the tree.
func (f *fixture) requireTruth() {
	children, parents := map[uint64][]uint64{}, map[uint64]map[uint64]uint64{}
	for _, e := range f.entries() {
		children[e.Dir] = append(children[e.Dir], e.Ino)
		if parents[e.Ino] == nil {
			parents[e.Ino] = map[uint64]uint64{}
		}
		parents[e.Ino][e.Dir]++
	}
	for _, ino := range append(slices.Collect(maps.Keys(parents)), posix.RootIno) {
		n, recorded := f.inode(ino), map[uint64]uint64{}
		for dir, names := range (&Tx{KV: f.store}).Parents(n) {
			recorded[dir] += names
		}
		if ino != posix.RootIno {
			require.Equal(f, parents[ino], recorded, "parents of %d", ino)
		}
		if n.Quota == 0 {
			continue
		}
		var want [2]uint64
		seen := map[uint64]bool{}
		for queue := slices.Clone(children[ino]); len(queue) > 0; queue = queue[1:] {
			if below := queue[0]; !seen[below] {
				seen[below], queue = true, append(queue, children[below]...)
				want = [2]uint64{want[0] + f.inode(below).Allocated, want[1] + 1}
			}
		}
		require.Equal(f, want, f.usageOf(ino), "usage of %d", ino)
	}
}

// randomChange returns whether the change was a client's, which limits bind.
func (f *fixture) randomChange(r *rand.Rand) (bound bool, err error) {
	entries, dirs := f.entries(), []uint64{posix.RootIno}
	for _, e := range entries {
		if e.Type == syscall.S_IFDIR {
			dirs = append(dirs, e.Ino)
		}
	}
	dir, name, e := dirs[r.IntN(len(dirs))], fmt.Sprint(r.IntN(8)), &pb.Entry{}
	if len(entries) > 0 {
		e = entries[r.IntN(len(entries))]
	}
	switch r.IntN(16) {
	case 0, 1:
		_, err = f.make(dir, name, syscall.S_IFDIR)
	case 2:
		_, err = f.make(dir, name, syscall.S_IFREG)
	case 3, 4:
		err = f.grow(e.Ino, r.Uint64N(100), 1+r.Uint64N(100))
	case 5:
		err = f.limited(func(t *Tx) error { return t.SetAttr(&pb.SetAttr{Ino: e.Ino, Size: new(r.Uint64N(150))}) })
	case 6, 7, 8:
		err = f.limited(func(t *Tx) error { return t.Link(&pb.Link{Ino: e.Ino, Dir: dir, Name: []byte(name)}, false) })
	case 9:
		err = f.limited(func(t *Tx) error {
			return t.Remove(&pb.Remove{Dir: e.Dir, Name: e.Name, Directory: e.Type == syscall.S_IFDIR})
		})
		require.NotErrorIs(f, err, syscall.EDQUOT)
	case 10, 11, 12:
		err = f.move(e.Dir, string(e.Name), dir, name, []uint32{0, 0, unix.RENAME_EXCHANGE, unix.RENAME_WHITEOUT}[r.IntN(4)])
	case 13:
		f.setQuota(dir, &pb.QuotaChange{Clear: r.IntN(3) == 0, MaxBytes: new(r.Uint64N(2000)), MaxFiles: new(r.Uint64N(60))})
		return false, nil
	case 14:
		f.must(func(t *Tx) error { t.recountSome(1 + r.IntN(6)); return nil })
		return false, nil
	default:
		for _, chore := range Chores(f.store, 0, endless, 4) {
			f.must(func(t *Tx) error { t.Tidy(chore, false); return nil })
		}
	}
	return true, err
}

func (f *fixture) quotas() map[uint64]*pb.Quota {
	all := map[uint64]*pb.Quota{}
	f.store.Scan(kv.Quotas.Key(), nil, func(key, value []byte) bool {
		all[kv.Number(key, 0)] = new(pb.Quota)
		return kv.Decode(f.store, key, value, all[kv.Number(key, 0)])
	})
	return all
}

// Counts are left unfinished for long stretches, so that changes meet them half-way.
func TestQuotasAndParentsFollowRandomChanges(t *testing.T) {
	refusals, spills := 0, 0
	for seed := range uint64(12) {
		f, r := newFixture(t), rand.New(rand.NewPCG(seed, 0))
		for step := range 700 {
			before, settled := f.quotas(), !(&Tx{KV: f.store}).Counting()
			bound, err := f.randomChange(r)
			if errors.Is(err, syscall.EDQUOT) {
				refusals++
			}
			for id, q := range f.quotas() {
				if old := before[id]; bound && settled {
					require.LessOrEqual(t, q.Bytes, max(q.MaxBytes, old.Bytes), "seed %d, step %d", seed, step)
					require.LessOrEqual(t, q.Files, max(q.MaxFiles, old.Files), "seed %d, step %d", seed, step)
				}
			}
			if r.IntN(40) == 0 {
				f.requireTruth()
			}
		}
		f.requireTruth()
		f.store.Scan(kv.Parents.Key(), nil, func(_, _ []byte) bool { spills++; return true })
	}
	require.Positive(t, refusals)
	require.Positive(t, spills)
}

func TestLargeTreeMovesInSteps(t *testing.T) {
	const files = 3 * recountWork
	f := newFixture(t)
	small, large := f.mustMake(posix.RootIno, "small", syscall.S_IFDIR), f.mustMake(posix.RootIno, "large", syscall.S_IFDIR)
	tree := f.mustMake(large, "tree", syscall.S_IFDIR)
	var last uint64
	for i := range files {
		last = f.mustMake(tree, fmt.Sprintf("%04d", i), syscall.S_IFREG)
		require.NoError(t, f.grow(last, 0, 10))
	}
	f.setQuota(large, &pb.QuotaChange{MaxFiles: new(uint64(1))})
	require.False(t, f.recountStep())
	require.NoError(t, f.move(tree, fmt.Sprintf("%04d", files-1), large, "last", 0), "a move within a quota that is over, and still being counted")
	require.NoError(t, f.move(large, "last", tree, "last", 0))
	require.NoError(t, f.limited(func(t *Tx) error { return t.Link(&pb.Link{Ino: last, Dir: tree, Name: []byte("again")}, false) }))

	f.setQuota(small, &pb.QuotaChange{MaxBytes: new(uint64(10*files - 1))})
	require.ErrorIs(t, f.move(large, "tree", small, "tree", 0), syscall.EDQUOT)
	require.Equal(t, [2]uint64{10 * files, files + 1}, f.usageOf(large))
	require.Zero(t, f.usageOf(small))

	f.setQuota(small, &pb.QuotaChange{MaxBytes: new(uint64(10 * files))})
	require.NoError(t, f.move(large, "tree", small, "tree", 0))
	require.Equal(t, [2]uint64{10 * files, files + 1}, f.usageOf(small))
	require.Zero(t, f.usageOf(large))
}

func TestFilesWithoutNamesCountWhileInUse(t *testing.T) {
	f := newFixture(t)
	dir := f.mustMake(posix.RootIno, "dir", syscall.S_IFDIR)
	f.setQuota(dir, &pb.QuotaChange{MaxBytes: new(uint64(100))})
	unnamed, named := f.mustMake(dir, "", syscall.S_IFREG), f.mustMake(dir, "file", syscall.S_IFREG)
	require.NoError(t, f.grow(unnamed, 0, 60))
	require.NoError(t, f.grow(named, 0, 40))
	require.ErrorIs(t, f.grow(unnamed, 60, 1), syscall.EDQUOT)
	require.NoError(t, f.grow(named, 0, 40), "overwriting adds nothing")

	f.must(func(t *Tx) error { return t.Remove(&pb.Remove{Dir: dir, Name: []byte("file")}) })
	require.Equal(t, [2]uint64{60, 1}, f.usageOf(dir))
	require.ErrorIs(t, f.grow(named, 40, 1), syscall.EDQUOT)
	f.must(func(t *Tx) error { t.ChargeUnnamed(named, true); return nil })
	require.Equal(t, [2]uint64{100, 2}, f.usageOf(dir))

	f.must(func(t *Tx) error {
		return t.Link(&pb.Link{Ino: unnamed, Dir: posix.RootIno, Name: []byte("out")}, true)
	})
	require.Equal(t, [2]uint64{40, 1}, f.usageOf(dir))
	for _, chore := range Chores(f.store, 0, endless, 10) {
		f.must(func(t *Tx) error { t.Tidy(chore, false); return nil })
	}
	require.Zero(t, f.usageOf(dir))
}
