package store

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/dfs/dfs/proto/packet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a store whose disk calls are recorded and can be failed.
type rig struct {
	*Store
	t     *testing.T
	cfg   Config
	calls sync.Mutex
	ops   []Op
	fault func(Op, string) error
}

func newRig(t *testing.T, cfg Config) *rig {
	r := &rig{t: t}
	if cfg.Dirs == nil {
		cfg.Dirs = []string{t.TempDir()}
	}
	if cfg.SyncDelay == 0 {
		cfg.SyncDelay = time.Hour
	}
	cfg.Log, _ = test.NewNullLogger()
	cfg.Intercept = func(op Op, dir string) error {
		r.calls.Lock()
		defer r.calls.Unlock()
		if r.ops = append(r.ops, op); r.fault != nil {
			return r.fault(op, dir)
		}
		return nil
	}
	var err error
	r.cfg = cfg
	r.Store, err = Open(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { _ = r.Close() })
	return r
}

func (r *rig) fail(op Op, dir string, err error) {
	r.fault = func(call Op, at string) error {
		if call == op && at == dir {
			return err
		}
		return nil
	}
}

// during returns the disk calls of an action.
func (r *rig) during(action func()) []Op {
	r.ops = nil
	action()
	return r.ops
}

func (r *rig) restart() *rig {
	require.NoError(r.t, r.Close())
	return newRig(r.t, r.cfg)
}

// snapshot copies the first disk, as a kill at this moment would leave it.
func (r *rig) snapshot() Config {
	dir := r.t.TempDir()
	require.NoError(r.t, os.CopyFS(dir, os.DirFS(r.cfg.Dirs[0])))
	return Config{Dirs: []string{dir}}
}

func records(id, offset uint64, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(id)}).Read(data)
	return packet.Encode(nil, id, offset, data)
}

func (r *rig) create(id uint64, n int) *Appender {
	a, err := r.Create(id, 1)
	require.NoError(r.t, err)
	require.NoError(r.t, a.Append(records(id, 0, n)))
	return a
}

func (r *rig) replica(id uint64) Replica {
	replica, ok := r.Get(id)
	require.True(r.t, ok)
	return replica
}

func (r *rig) importBlock(id, stamp uint64, n int, failure error) error {
	return r.Import(Import{ID: id, Stamp: stamp, Fill: func(write func([]byte) error) error {
		return errors.Join(write(records(id, 0, n)), failure)
	}})
}

func files(t *testing.T, cfg Config) []string {
	names, err := filepath.Glob(filepath.Join(cfg.Dirs[0], blocksDir, "*"))
	require.NoError(t, err)
	return names
}

func overwrite(t *testing.T, path string, offset int64, b []byte) {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = f.WriteAt(b, offset)
	require.NoError(t, errors.Join(err, f.Close()))
}

func requireSize(t *testing.T, path string, length uint64) {
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.Equal(t, packet.Encoded(length), info.Size())
}

func unpaced(int) error { return nil }

func TestOpenReplicaIsReadableAndSurvivesARestart(t *testing.T) {
	r := newRig(t, Config{})
	a := r.create(7, 5<<20)
	f, err := r.Acquire(7, 5<<20)
	require.NoError(t, err)
	got := make([]byte, packet.RecordSize)
	_, err = f.ReadAt(got, packet.Encoded(512))
	f.Release()
	require.NoError(t, err)
	require.True(t, packet.Intact(got, 7, 512))
	_, err = r.Acquire(7, 5<<20+1)
	require.ErrorIs(t, err, ErrShort)
	_, err = r.Sync(7, 5<<20+1)
	require.ErrorIs(t, err, ErrShort)
	require.ErrorIs(t, a.Append([]byte("x")), packet.Invalid)
	a.Close()

	r = r.restart()
	require.NotContains(t, r.ops, OpRead, "a clean start reads no replica")
	require.Equal(t, []Replica{{ID: 7, Stamp: 1, Length: 5 << 20, Synced: 5 << 20, Finalized: true}}, r.List())
	require.EqualValues(t, len(r.List()), r.Usage().Replicas)
	requireSize(t, files(t, r.cfg)[0], 5<<20)
}

func TestOrderOfDiskCalls(t *testing.T) {
	r := newRig(t, Config{})
	a := r.create(1, 4096)
	defer a.Close()
	appendSynced := func() {
		require.NoError(t, a.Append(records(1, a.Length(), 4096)))
		require.NoError(t, a.Sync())
	}
	require.Equal(t, []Op{OpWrite, OpSync, OpSyncDir}, r.during(appendSynced))
	appendSynced() // writes zeros ahead
	require.Equal(t, []Op{OpWrite, OpSync}, r.during(appendSynced))
	require.Empty(t, r.during(func() { require.NoError(t, a.Sync()) }))
	for range 100 {
		appendSynced()
	}
	require.NoError(t, r.Verify(1, unpaced))
	require.NoError(t, a.Append(records(1, a.Length(), 1)))
	require.Equal(t, []Op{OpSync, OpRename, OpSyncDir, OpTruncate}, r.during(func() {
		_, err := r.Seal(1, 2)
		require.NoError(t, err)
	}))
	require.Equal(t, []Op{OpStat, OpOpen, OpStat, OpWrite, OpTruncate, OpSync, OpRename, OpSyncDir, OpRemove, OpSyncDir},
		r.during(func() { require.NoError(t, r.importBlock(1, 3, 512, nil)) }))
}

func TestUncleanStopKeepsTheVerifiedPrefix(t *testing.T) {
	const length = 600 << 10
	for name, c := range map[string]struct {
		offset int64
		bytes  []byte
		want   uint64
	}{
		"whole":       {0, nil, length},
		"zeroed tail": {packet.Encoded(length), make([]byte, 5000), length},
		"torn tail":   {packet.Encoded(length), records(1, length, 512)[:300], length},
		"stale tail":  {packet.Encoded(length), records(2, length, 512), length},
		"lost page":   {packet.Encoded(512<<10) + 100, make([]byte, 4096), 512 << 10},
		"lost start":  {0, make([]byte, 4096), 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Config{})
			defer r.create(1, length).Close()
			cfg := r.snapshot()
			overwrite(t, files(t, cfg)[0], c.offset, c.bytes)
			after := newRig(t, cfg)
			require.Contains(t, after.ops, OpSync)
			require.Equal(t, Replica{ID: 1, Stamp: 1, Length: c.want, Synced: c.want, Finalized: true}, after.replica(1))
			requireSize(t, files(t, cfg)[0], c.want)
		})
	}
}

func TestUnreadableOpenReplicaIsKeptWhole(t *testing.T) {
	r := newRig(t, Config{})
	defer r.create(1, 4096).Close()
	cfg := r.snapshot()
	r.fail(OpRead, cfg.Dirs[0], syscall.EIO)
	cfg.Intercept = r.fault
	after, err := Open(cfg)
	require.NoError(t, err)
	require.Equal(t, []Replica{{ID: 1, Stamp: 1, Length: 4096, Synced: 4096, Finalized: true, Corrupt: true}}, after.List())
	r.fault = nil
	require.NoError(t, after.Close())
	mended := newRig(t, cfg)
	require.NoError(t, mended.Verify(1, unpaced))
	require.False(t, mended.replica(1).Corrupt)
}

func TestBackgroundSyncIsReported(t *testing.T) {
	r := newRig(t, Config{SyncDelay: time.Millisecond})
	a := r.create(1, 1024)
	require.Eventually(t, func() bool { return r.replica(1).Synced == 1024 }, 30*time.Second, time.Millisecond)
	a.Close()
	changed, _ := r.Changes()
	require.Equal(t, []Replica{{ID: 1, Stamp: 1, Length: 1024, Synced: 1024, Finalized: true}}, changed)
	require.NoError(t, r.Delete(1))
	require.NoError(t, r.Delete(1))
	changed, gone := r.Changes()
	require.Empty(t, changed)
	require.Equal(t, []uint64{1}, gone)
	require.Empty(t, files(t, r.cfg))
	require.Zero(t, r.Usage().Replicas)
}

func TestSealFences(t *testing.T) {
	r := newRig(t, Config{})
	a := r.create(1, 4096)
	want := Replica{ID: 1, Stamp: 5, Length: 4096, Synced: 4096, Finalized: true}
	for range 2 {
		got, err := r.Seal(1, 5)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	require.ErrorIs(t, a.Append(records(1, 4096, 1)), ErrStale)
	_, err := a.State()
	require.ErrorIs(t, err, ErrStale)
	a.Close()
	_, err = r.Seal(1, 4)
	require.ErrorIs(t, err, ErrStale)
	require.Equal(t, want, newRig(t, r.snapshot()).replica(1))
}

func TestBlocksAreNotCreatedTwice(t *testing.T) {
	r := newRig(t, Config{})
	a := r.create(1, 1)
	defer a.Close()
	r.create(2, 1).Close()
	require.NoError(t, r.Delete(1))
	require.ErrorIs(t, a.Append(records(1, 512, 1)), ErrStale)
	_, err := r.Seal(3, 2)
	require.ErrorIs(t, err, ErrNotFound)
	for id := uint64(1); id <= 3; id++ {
		_, err := r.Create(id, 9)
		require.ErrorIs(t, err, ErrExists)
	}
}

func TestRotIsMarkedUntilTheReplicaIsReplaced(t *testing.T) {
	r := newRig(t, Config{})
	require.NoError(t, r.importBlock(1, 1, 1<<20, nil))
	stop := errors.New("stop")
	require.ErrorIs(t, r.Verify(1, func(int) error { return stop }), stop)
	require.NoError(t, r.Verify(1, unpaced))
	overwrite(t, files(t, r.cfg)[0], 900<<10, []byte("rot"))
	require.ErrorIs(t, r.Verify(1, unpaced), ErrCorrupt)
	require.NoError(t, r.settle(r.replicas[1]))
	r = r.restart()
	require.True(t, r.replica(1).Corrupt)

	require.ErrorIs(t, r.importBlock(1, 1, 1<<20, stop), stop)
	require.True(t, r.replica(1).Corrupt)
	for range 2 {
		require.NoError(t, r.importBlock(1, 1, 1<<20, nil))
		require.NoError(t, r.Verify(1, unpaced))
		require.Len(t, files(t, r.cfg), 1)
	}
}

func TestFilesChangedBehindTheStoresBack(t *testing.T) {
	r := newRig(t, Config{})
	r.create(1, 4096).Close()
	r.create(2, 4096).Close()
	r = r.restart()
	names := files(t, r.cfg)
	require.NoError(t, errors.Join(os.Truncate(names[0], 1000), os.Remove(names[1])))
	require.ErrorIs(t, r.Verify(1, unpaced), ErrCorrupt)
	require.ErrorIs(t, r.Verify(2, unpaced), ErrNotFound)
	require.Len(t, r.List(), 1)
	require.NoError(t, r.Disks()[0].Err)
}

func TestStopInTheMiddleOfAReplacement(t *testing.T) {
	for _, op := range []Op{OpRename, OpRemove} {
		r := newRig(t, Config{})
		require.NoError(t, r.importBlock(1, 3, 512, nil))
		var cfg Config
		r.fault = func(call Op, _ string) error {
			if call == op {
				cfg = r.snapshot()
			}
			return nil
		}
		require.NoError(t, r.importBlock(1, 2, 1024, nil))
		after := newRig(t, cfg)
		require.Equal(t, map[Op]uint64{OpRename: 512, OpRemove: 1024}[op], after.replica(1).Length)
		require.NoError(t, after.Verify(1, unpaced))
		require.Len(t, files(t, cfg), 1)
		_, gone := after.Changes()
		require.Empty(t, gone)
	}
}

func TestOneFailedDiskDoesNotStopTheOthers(t *testing.T) {
	r := newRig(t, Config{Dirs: []string{t.TempDir(), t.TempDir(), t.TempDir()}})
	one := newRig(t, Config{})
	require.Equal(t, one.Usage().Capacity, r.Usage().Capacity, "one filesystem counts once")
	r.fail(OpSync, r.cfg.Dirs[0], syscall.EIO)
	failures := 0
	for id := range uint64(6) {
		a := r.create(id, 512)
		if a.Sync() != nil {
			failures++
		}
		a.Close()
	}
	require.Equal(t, 1, failures)
	require.Len(t, r.List(), 5)
	require.ErrorIs(t, r.Disks()[0].Err, syscall.EIO)

	r.fail(OpOpen, r.cfg.Dirs[1], syscall.EROFS)
	r.create(10, 512).Close()
	r.create(11, 512).Close()
	require.ErrorIs(t, r.Disks()[1].Err, syscall.EROFS)
	require.NoError(t, r.Disks()[2].Err)
	_, gone := r.Changes()
	require.Len(t, r.List(), 8-len(gone))
}

func TestFailedSyncIsNeverTrustedAgain(t *testing.T) {
	r := newRig(t, Config{})
	a := r.create(1, 512)
	defer a.Close()
	r.fail(OpSync, r.cfg.Dirs[0], syscall.ENOSPC)
	require.Error(t, a.Sync())
	r.fault = nil
	_, err := r.Sync(1, 512)
	require.ErrorIs(t, err, ErrNoSpace)
	require.ErrorIs(t, r.Verify(1, unpaced), ErrCorrupt)
	require.Zero(t, r.replica(1).Synced)
	require.NoError(t, r.Disks()[0].Err)
}

func TestReserveIsOnlyForCompaction(t *testing.T) {
	r := newRig(t, Config{})
	a := r.create(1, 512)
	defer a.Close()
	room, err := r.disks[0].space()
	require.NoError(t, err)
	r.disks[0].reserve = 2 * room.available
	require.Zero(t, r.Usage().Free)
	require.ErrorIs(t, a.Append(records(1, 512, 2*minClaim)), ErrNoSpace)
	require.NoError(t, a.Sync())
	_, err = r.Create(2, 1)
	require.ErrorIs(t, err, ErrNoSpace)
	require.ErrorIs(t, r.importBlock(2, 1, 512, nil), ErrNoSpace)
	require.NoError(t, r.Import(Import{ID: 2, UseReserve: true, Fill: func(write func([]byte) error) error {
		return write(records(2, 0, 512))
	}}))
	require.NoError(t, r.Delete(1))
}

func TestForeignFilesAreKeptAndOtherVersionsRefused(t *testing.T) {
	r := newRig(t, Config{})
	defer r.create(1, 512).Close()
	cfg := r.snapshot()
	for _, name := range []string{"notes", "1-2.v1", "0000000000000002-1-x.v1", "0000000000000002-1-512.v2"} {
		require.NoError(t, os.WriteFile(filepath.Join(cfg.Dirs[0], blocksDir, name), nil, 0o600))
	}
	before := files(t, cfg)
	cfg.Log = r.cfg.Log
	_, err := Open(cfg)
	require.ErrorIs(t, err, ErrVersion)
	require.Equal(t, before, files(t, cfg))

	require.NoError(t, os.Remove(before[1]))
	require.Len(t, newRig(t, cfg).List(), 1)
	require.Len(t, files(t, cfg), 4)
}

func TestOpenFilesAreBounded(t *testing.T) {
	cfg := newRig(t, Config{}).snapshot()
	for id := range uint64(cachedFiles + 100) {
		require.NoError(t, os.WriteFile(filepath.Join(cfg.Dirs[0], blocksDir, fileName(Replica{ID: id, Finalized: true})), nil, 0o600))
	}
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		return len(entries)
	}
	before, r := descriptors(), newRig(t, cfg)
	for _, replica := range r.List() {
		f, err := r.Acquire(replica.ID, 0)
		require.NoError(t, err)
		f.Release()
	}
	require.LessOrEqual(t, descriptors(), before+cachedFiles)
	require.NoError(t, r.Close())
	require.LessOrEqual(t, descriptors(), before)
}

func TestConcurrentCallsOnOneBlockLeaveOneSoundFile(t *testing.T) {
	r := newRig(t, Config{SyncDelay: time.Microsecond})
	for id := range uint64(12) {
		a := r.create(id, 512)
		var group sync.WaitGroup
		group.Go(func() {
			defer a.Close()
			for a.Length() < 1<<16 && a.Append(records(id, a.Length(), 512)) == nil && a.Sync() == nil {
			}
		})
		group.Go(func() { _, _ = r.Seal(id, 2) })
		group.Go(func() { _ = r.Verify(id, unpaced) })
		group.Go(func() { _ = r.importBlock(id, 2, 1024, nil) })
		if id%2 == 0 {
			group.Go(func() { _ = r.Delete(id) })
		}
		group.Wait()
	}
	require.NoError(t, r.Disks()[0].Err)
	list := r.List()
	after := r.restart()
	require.ElementsMatch(t, list, after.List())
	require.Len(t, files(t, r.cfg), len(list))
	for _, replica := range list {
		require.False(t, replica.Corrupt)
		require.NoError(t, after.Verify(replica.ID, unpaced))
	}
}
