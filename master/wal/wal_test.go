package wal

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

var testOptions = Options{SegmentSize: 2048}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// plain is an entry in a form that compares well.
type plain struct {
	term, index uint64
	data        string
}

func plainOf(entries []*raftpb.Entry) (out []plain) {
	for _, e := range entries {
		out = append(out, plain{e.GetTerm(), e.GetIndex(), string(e.Data)})
	}
	return out
}

func entry(term, index uint64, size int) []*raftpb.Entry {
	return []*raftpb.Entry{{Term: &term, Index: &index, Data: bytes.Repeat([]byte{byte(index) | 1}, size)}}
}

func mustOpen(t require.TestingT, dir string) (*Log, Contents) {
	l, contents, err := Open(dir, testOptions)
	require.NoError(t, err)
	return l, contents
}

func fill(t require.TestingT, l *Log, first, last uint64) {
	for i := first; i <= last; i++ {
		require.NoError(t, l.Append(State{Term: 1, Commit: i}, entry(1, i, 200)))
		require.NoError(t, l.Sync())
	}
}

func readSegments(t require.TestingT, l *Log) map[string][]byte {
	next := <-l.next // wait until it is made
	l.next <- next
	paths, err := filepath.Glob(l.dir.path("*.log"))
	require.NoError(t, err)
	files := map[string][]byte{}
	for _, path := range paths {
		files[path], err = os.ReadFile(path)
		require.NoError(t, err)
	}
	return files
}

// cutPower keeps each written sector or goes back to what was synced.
func cutPower(t *rapid.T, l *Log, synced map[string][]byte) {
	const sector = 128
	written := readSegments(t, l)
	require.NoError(t, l.release())
	paths, _ := filepath.Glob(l.dir.path("*.log"))
	for _, path := range paths {
		data, old := written[path], synced[path]
		if old == nil {
			old = data[:segmentHeaderSize]
		}
		old = append(slices.Clone(old), make([]byte, len(data))...)
		for i := 0; i < len(data); i += sector {
			end := min(i+sector, len(data))
			if !bytes.Equal(data[i:end], old[i:end]) && rapid.IntRange(0, 5).Draw(t, "keep") == 5 {
				copy(data[i:end], old[i:end])
			}
		}
		require.NoError(t, os.WriteFile(path, data, 0o600))
	}
}

func TestPowerCutsKeepAPrefixWithAllThatWasSynced(t *testing.T) {
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(parent, "")
		require.NoError(t, err)
		l, _ := mustOpen(t, dir)
		defer func() { _ = l.Close() }()
		// history has the log after each append, which Commit counts.
		history, durable, synced := [][]plain{nil}, 0, readSegments(t, l)
		for range 25 {
			switch action := rapid.IntRange(0, 9).Draw(t, "action"); {
			case action < 7:
				log, count := history[len(history)-1], uint64(len(history))
				keep := max(0, len(log)-rapid.SampledFrom([]int{0, 0, 0, 1, 3}).Draw(t, "replace"))
				e := entry(count, uint64(keep+1), rapid.SampledFrom([]int{0, 100, 700, 3000}).Draw(t, "size"))
				require.NoError(t, l.Append(State{Commit: count}, e))
				history = append(history, slices.Concat(log[:keep], plainOf(e)))
				continue
			case action < 9:
				require.NoError(t, l.Sync())
			default:
				cutPower(t, l, synced)
				var found Contents
				l, found = mustOpen(t, dir)
				require.GreaterOrEqual(t, int(found.Commit), durable)
				require.Equal(t, history[found.Commit], plainOf(found.Entries))
				history = history[:found.Commit+1]
			}
			durable, synced = len(history)-1, readSegments(t, l)
		}
	})
}

func TestTrimmedSegmentsAreUsedAgain(t *testing.T) {
	dir := t.TempDir()
	l, _ := mustOpen(t, dir)
	first, err := os.Stat(filepath.Join(dir, segmentName(1)))
	require.NoError(t, err)
	fill(t, l, 1, 10)
	dropped, err := l.Trim(10, 1)
	require.NoError(t, err)
	require.Zero(t, dropped)
	dropped, err = l.Trim(5, 0)
	require.NoError(t, err)
	require.Zero(t, dropped)
	readSegments(t, l)
	dropped, err = l.Trim(9, 0)
	require.NoError(t, err)
	require.EqualValues(t, 6, dropped)
	fill(t, l, 11, 20)
	require.NoError(t, l.Close())

	fourth, err := os.Stat(filepath.Join(dir, segmentName(4)))
	require.NoError(t, err)
	require.True(t, os.SameFile(first, fourth))
	l, found := mustOpen(t, dir)
	require.NoError(t, l.Close())
	require.Equal(t, State{Term: 1, Commit: 20}, found.State)
	require.Len(t, found.Entries, 14)
	require.Equal(t, plainOf(entry(1, 7, 200)), plainOf(found.Entries[:1]))
}

func TestANewBaseDropsTheEntries(t *testing.T) {
	dir := t.TempDir()
	l, _ := mustOpen(t, dir)
	fill(t, l, 1, 3)
	state := State{Cluster: 1, Member: 2, Term: 3, Vote: 4, Commit: 50, Base: 50}
	require.NoError(t, l.Append(state, entry(3, 51, 1)))
	require.NoError(t, l.Close())
	l, found := mustOpen(t, dir)
	require.NoError(t, l.Close())
	require.Equal(t, state, found.State)
	require.Equal(t, plainOf(entry(3, 51, 1)), plainOf(found.Entries))
}

func TestAppendDoesNotWaitForASync(t *testing.T) {
	l, _ := mustOpen(t, t.TempDir())
	l.syncMu.Lock()
	for i := range uint64(20) {
		require.NoError(t, l.Append(State{}, entry(1, i+1, 500)))
	}
	l.syncMu.Unlock()
	require.NoError(t, l.Close())
}

func TestRoomIsMadeForEachSegment(t *testing.T) {
	options, calls := testOptions, 0
	options.MakeRoom = func() { calls++ }
	l, _, err := Open(t.TempDir(), options)
	require.NoError(t, err)
	fill(t, l, 1, 10)
	require.Len(t, readSegments(t, l), 3)
	require.Equal(t, 3, calls)
	require.NoError(t, l.Close())
}

func TestAFailedWriteIsFinal(t *testing.T) {
	l, _ := mustOpen(t, t.TempDir())
	good := l.active().file
	readOnly, err := os.Open(good.Name())
	require.NoError(t, err)
	defer readOnly.Close()
	l.active().file = readOnly
	require.Error(t, l.Append(State{}, nil))
	l.active().file = good
	require.Error(t, l.Append(State{}, nil))
	require.Error(t, l.Sync())
	require.Error(t, l.Close())
}

// closedLog returns the segments of a cleanly closed log of ten entries.
func closedLog(t testing.TB) (dir string, segments [][]byte) {
	dir = t.TempDir()
	l, _ := mustOpen(t, dir)
	fill(t, l, 1, 10)
	require.NoError(t, l.Close())
	for sequence := range uint32(2) {
		data, err := os.ReadFile(filepath.Join(dir, segmentName(sequence+1)))
		require.NoError(t, err)
		segments = append(segments, data)
	}
	return dir, segments
}

func replayBytes(first, second []byte) (Contents, error) {
	contents, _, err := replay([]image{{&segment{sequence: 1}, first}, {&segment{sequence: 2}, second}})
	return contents, err
}

func TestNoChangedByteLosesAnEntryUnnoticed(t *testing.T) {
	_, segments := closedLog(t)
	whole, err := replayBytes(segments[0], segments[1])
	require.NoError(t, err)
	require.Len(t, whole.Entries, 10)
	want, refusals := plainOf(whole.Entries), 0
	for _, data := range segments {
		for i := range data {
			data[i] ^= 0x10
			if found, err := replayBytes(segments[0], segments[1]); err != nil {
				refusals++
			} else {
				require.Equal(t, want, plainOf(found.Entries))
			}
			data[i] ^= 0x10
		}
	}
	require.Greater(t, refusals, 10*200)
}

func TestRefusalsNameTheCause(t *testing.T) {
	for want, damage := range map[string]func(second []byte) []byte{
		"00000002.log is missing":           nil,
		"00000002.log is not a log segment": func([]byte) []byte { return []byte("hello") },
		"format version 9":                  func(b []byte) []byte { b[8] = 9; return b },
		"offset 28 of 00000002.log":         func(b []byte) []byte { b[100]++; return b },
	} {
		dir, segments := closedLog(t)
		path := filepath.Join(dir, segmentName(2))
		require.NoError(t, os.Remove(path))
		if damage != nil {
			require.NoError(t, os.WriteFile(path, damage(segments[1]), 0o600))
		}
		_, _, err := Open(dir, testOptions)
		require.ErrorContains(t, err, want)
	}
}

func FuzzReplay(f *testing.F) {
	_, segments := closedLog(f)
	f.Add(segments[0], segments[1])
	f.Add(appendPayload(nil, State{}, entry(1, 1, 3)), appendPayload(nil, State{}, entry(1, 2, 3)))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		// Also as payloads, to get past the checksums.
		sealed := segmentHeader(1, 1)
		for _, payload := range [][]byte{first, second} {
			record := append(make([]byte, recordHeaderSize), payload...)
			sealRecord(record, 1, len(sealed), 0)
			sealed = append(sealed, record...)
		}
		for _, pair := range [][2][]byte{{first, second}, {sealed, segmentHeader(2, 1)}} {
			found, _ := replayBytes(pair[0], pair[1])
			for i, e := range found.Entries {
				require.Equal(t, found.Entries[0].GetIndex()+uint64(i), e.GetIndex())
			}
		}
	})
}
