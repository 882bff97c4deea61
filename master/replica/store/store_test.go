package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/dfs/dfs/master/replica/writeset"
	"github.com/dfs/dfs/proto/pb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var log = logrus.StandardLogger()

func checkpointAt(index uint64) *pb.RaftCheckpoint {
	return &pb.RaftCheckpoint{Cluster: 7, Index: index, Terms: []*pb.RaftPosition{{Term: 1, Index: 1}}}
}

func newStore(t *testing.T) *Store {
	s, err := Create(filepath.Join(t.TempDir(), "store"), checkpointAt(1), log)
	require.NoError(t, err)
	return s
}

// put writes keys and values in turn, each pair as a set of its own.
func put(t *testing.T, s *Store, index uint64, pairs ...string) {
	var b Batch
	for i := 0; i < len(pairs); i += 2 {
		require.NoError(t, b.Add(writeset.New(0, 0).Add([]byte(pairs[i]), []byte(pairs[i+1]))))
	}
	require.NoError(t, s.Write(&b, checkpointAt(index)))
}

func list(t *testing.T, s *Store, prefix, from string) (found []string) {
	require.NoError(t, s.Scan([]byte(prefix), []byte(from), func(key, value []byte) bool {
		found = append(found, string(key), string(value))
		return true
	}))
	return found
}

func reopen(t *testing.T, s *Store) (*Store, *pb.RaftCheckpoint) {
	require.NoError(t, s.Close())
	s, checkpoint, err := Open(s.dir, log)
	require.NoError(t, err)
	return s, checkpoint
}

func TestWritesSurviveWithTheirCheckpoint(t *testing.T) {
	s := newStore(t)
	put(t, s, 2, "a", "1", "ba", "1", "bb", "1", "bc", "1", "c", "1")
	put(t, s, 9, "a", "2", "a", "3", "bb", "")
	require.NoError(t, s.Close())
	_, err := s.Get([]byte("a"))
	require.ErrorIs(t, err, ErrClosed)
	for _, leftover := range []string{"00009.mem", "000009.vlog"} {
		require.NoError(t, os.WriteFile(filepath.Join(s.dir, leftover), nil, 0o600))
	}

	s, checkpoint := reopen(t, s)
	defer s.Close()
	require.EqualValues(t, 9, checkpoint.Index)
	require.Equal(t, []string{"a", "3", "ba", "1", "bc", "1", "c", "1"}, list(t, s, "", ""))
	require.Equal(t, []string{"bc", "1"}, list(t, s, "b", "bb"))
	value, err := s.Get([]byte("bb"))
	require.NoError(t, err)
	require.Nil(t, value)
}

func TestCompactionDiscardsOldVersionsAndTombstones(t *testing.T) {
	s := newStore(t)
	for index := uint64(2); index < 50; index++ {
		put(t, s, index, "kept", fmt.Sprint(index), fmt.Sprint("gone", index), "1", fmt.Sprint("gone", index-1), "")
	}
	s, _ = reopen(t, s)
	put(t, s, 50, "gone49", "")
	defer func() { require.NoError(t, errors.Join(s.Close(), s.Err())) }()
	require.Eventually(t, func() bool { return s.oldestView() == 50 }, 30*time.Second, 10*time.Millisecond)
	put(t, s, 51, "drop", "1")
	require.NoError(t, s.db.DropPrefix([]byte("drop"))) // which compacts
	require.Eventually(t, func() bool {
		it := s.newest.NewIterator(badger.IteratorOptions{AllVersions: true})
		defer it.Close()
		versions := 0
		for it.Rewind(); it.Valid(); it.Next() {
			versions++
		}
		return versions <= 3 // with two of the checkpoint
	}, 30*time.Second, 10*time.Millisecond)
}

func (s *Store) oldestView() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.views[0]
}

func TestACrashDuringALongDumpBringsNoDeletedKeyBack(t *testing.T) {
	s := newStore(t)
	defer s.Close()
	put(t, s, 2, "deleted", "1", "x", "1")
	_, dump, err := s.freeze()
	require.NoError(t, err)
	defer dump.close()
	require.NoError(t, s.db.DropPrefix([]byte("x"))) // which flushes the memtable, and compacts
	put(t, s, 3, "deleted", "", "x", "1")
	time.Sleep(2 * auditPeriod)
	require.NoError(t, s.db.DropPrefix([]byte("x")))
	require.Eventually(t, func() bool {
		memtables, _ := filepath.Glob(filepath.Join(s.dir, "*.mem"))
		return len(memtables) == 2
	}, 30*time.Second, 10*time.Millisecond)

	image := filepath.Join(t.TempDir(), "image")
	require.NoError(t, exec.Command("cp", "-r", "--sparse=always", s.dir, image).Run())
	crashed, _, err := Open(image, log)
	require.NoError(t, err)
	defer crashed.Close()
	require.Empty(t, list(t, crashed, "deleted", ""))
}

func TestRotIsNeverTakenForMissingKeys(t *testing.T) {
	for name, meet := range map[string]func(*testing.T, *Store){
		"get": func(t *testing.T, s *Store) {
			_, err := s.Get([]byte("b"))
			require.ErrorIs(t, err, ErrDamaged)
		},
		"scan": func(t *testing.T, s *Store) {
			require.ErrorIs(t, s.Scan(nil, nil, func(_, _ []byte) bool { return true }), ErrDamaged)
		},
		"compaction": func(t *testing.T, s *Store) {
			require.NoError(t, s.db.DropPrefix([]byte("a"))) // which rewrites the table
			require.ErrorIs(t, s.Verify(), ErrDamaged)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t)
			put(t, s, 2, "a", strings.Repeat("A", 8<<10), "b", strings.Repeat("B", 8<<10), "c", strings.Repeat("C", 8<<10))
			require.NoError(t, s.Close())
			table := filepath.Join(s.dir, "000001.sst")
			data, err := os.ReadFile(table)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(table, bytes.Replace(data, []byte("BBBB"), []byte("BBBC"), 1), 0o600))

			s, _, err = Open(s.dir, log)
			require.NoError(t, err)
			meet(t, s)
			require.NoError(t, s.Close())
			_, _, err = Open(s.dir, log)
			require.ErrorIs(t, err, ErrDamaged)
		})
	}
}

func TestGarbageOverAChecksumIsFoundEvenOnceItIsCompactedAway(t *testing.T) {
	for name, meet := range map[string]func(*testing.T, *Store){
		"check":      func(t *testing.T, s *Store) { require.ErrorIs(t, s.Verify(), ErrDamaged) },
		"compaction": func(t *testing.T, s *Store) { require.NoError(t, s.db.DropPrefix([]byte("a"))) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t)
			put(t, s, 2, "a", strings.Repeat("A", 8<<10), "b", strings.Repeat("B", 8<<10), "c", strings.Repeat("C", 8<<10))
			require.NoError(t, s.Close())
			table := filepath.Join(s.dir, "000001.sst")
			data, err := os.ReadFile(table)
			require.NoError(t, err)
			copy(data[bytes.LastIndex(data, []byte("BBBB")):], bytes.Repeat([]byte{0xee}, 20))
			require.NoError(t, os.WriteFile(table, data, 0o600))

			s, _, err = Open(s.dir, log)
			require.NoError(t, err)
			meet(t, s)
			require.NoError(t, s.Close())
			require.ErrorIs(t, s.Err(), ErrDamaged)
			_, _, err = Open(s.dir, log)
			require.ErrorIs(t, err, ErrDamaged)
		})
	}
}

func TestDumpLoadsOrIsRefused(t *testing.T) {
	s := newStore(t)
	defer s.Close()
	put(t, s, 5, "a", "1", "b", "2", "c", "")
	var dump bytes.Buffer
	require.NoError(t, s.Dump(&dump))
	data := dump.Bytes()

	d, err := ReadDump(bytes.NewReader(data))
	require.NoError(t, err)
	loaded, err := d.Load(filepath.Join(t.TempDir(), "copy"), log)
	require.NoError(t, err)
	loaded, checkpoint := reopen(t, loaded)
	defer loaded.Close()
	require.EqualValues(t, 5, checkpoint.Index)
	require.Equal(t, []string{"a", "1", "b", "2"}, list(t, loaded, "", ""))

	readAll := func(data []byte) error {
		d, err := ReadDump(bytes.NewReader(data))
		for frame := []byte{0}; err == nil && len(frame) > 0; {
			frame, err = d.frame()
		}
		return err
	}
	require.NoError(t, readAll(data))
	for i := range data {
		require.ErrorContains(t, readAll(data[:i]), "cut short")
		data[i] ^= 1
		require.Error(t, readAll(data), "byte %d", i)
		data[i] ^= 1
	}
}
