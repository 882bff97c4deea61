package coherence_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/probe"
)

func TestRaces(t *testing.T) {
	pair := probe.StartPair(t)
	pair.Check("appends land whole", appendsLandWhole)
	pair.Check("O_EXCL has one winner", exclusiveCreateHasOneWinner)
	pair.Check("a rename has one winner", renameHasOneWinner)
	pair.Check("a rename in directories that have just moved", renameInMovedDirectories)
	pair.Check("O_CREAT never fails", plainCreateNeverFails)
	pair.Check("write then rename", readersSeeWholeVersions)
	pair.Check("a reader keeps up with a writer", func(t *testing.T, a, b probe.Dir) { readersKeepUp(t, 1, a, b) })
	pair.Check("readers keep up with a writer", func(t *testing.T, a, b probe.Dir) { readersKeepUp(t, 3, a, b) })
	pair.Check("contention", contention)
}

const recordHeader = 8

// record says how long it is, and all its other bytes follow from its id.
func record(id uint32, size int) []byte {
	data := bytes.Repeat([]byte{byte(id%255 + 1)}, size)
	binary.LittleEndian.PutUint32(data, id)
	binary.LittleEndian.PutUint32(data[4:], uint32(size))
	return data
}

func cutRecord(data []byte) (id uint32, rest []byte, err error) {
	if len(data) >= recordHeader {
		id, size := binary.LittleEndian.Uint32(data), int(binary.LittleEndian.Uint32(data[4:]))
		if size >= recordHeader && size <= len(data) && bytes.Equal(data[:size], record(id, size)) {
			return id, data[size:], nil
		}
	}
	return 0, nil, fmt.Errorf("a torn record in %d bytes that start with %x", len(data), data[:min(len(data), 16)])
}

func appendsLandWhole(t *testing.T, a, b probe.Dir) {
	const workers = 6
	each, sizes := scaled(20, 200), []int{recordHeader, 100, page + 1, 128<<10 + 1, 512 << 10}
	together(t, workers, a, b, func(worker int, dir probe.Dir) error {
		file, err := os.OpenFile(dir.Path("log"), os.O_CREATE|os.O_APPEND|[]int{os.O_WRONLY, os.O_RDWR}[worker/2%2], 0o644)
		for i := 0; i < each && err == nil; i++ {
			_, err = file.Write(record(uint32(i*workers+worker), sizes[(i+worker)%len(sizes)]))
		}
		return cmp.Or(err, file.Close())
	})
	for _, dir := range []probe.Dir{a, b} {
		counts := make([]int, workers)
		for log := probe.Get(t, dir.Path("log")); len(log) > 0; {
			id, rest, err := cutRecord(log)
			require.NoError(t, err)
			require.EqualValues(t, counts[id%workers], id/workers, "the order of one writer's records")
			counts[id%workers]++
			log = rest
		}
		require.Equal(t, slices.Repeat([]int{each}, workers), counts)
	}
}

func exclusiveCreateHasOneWinner(t *testing.T, a, b probe.Dir) {
	for round := range scaled(100, 2000) {
		var winners atomic.Int32
		together(t, 4, a, b, func(_ int, dir probe.Dir) error {
			err := probe.Root.Open(dir.Path(fmt.Sprint(round)), os.O_WRONLY|os.O_CREATE|os.O_EXCL)
			if err == nil {
				winners.Add(1)
			}
			return except(err, unix.EEXIST)
		})
		require.EqualValues(t, 1, winners.Load())
	}
}

func renameHasOneWinner(t *testing.T, a, b probe.Dir) {
	for round := range scaled(200, 2000) {
		job, claimed := fmt.Sprint("job", round), fmt.Sprint("claimed", round)
		if round%2 == 0 {
			require.NoError(t, os.WriteFile(a.Path(job), nil, 0o644))
		} else {
			require.NoError(t, os.Mkdir(a.Path(job), 0o755))
		}
		var winners atomic.Int32
		together(t, 2, a, b, func(_ int, dir probe.Dir) error {
			err := unix.Rename(dir.Path(job), dir.Path(claimed))
			if err == nil {
				winners.Add(1)
			}
			return except(err, unix.ENOENT)
		})
		require.EqualValues(t, 1, winners.Load())
	}
}

func renameInMovedDirectories(t *testing.T, a, b probe.Dir) {
	require.NoError(t, os.MkdirAll(a.Path("x/y"), 0o755))
	require.NoError(t, os.WriteFile(a.Path("x/y/f"), []byte("f"), 0o644))
	require.NoError(t, os.WriteFile(a.Path("x/y/g"), []byte("g"), 0o644))
	require.Equal(t, "f", string(probe.Get(t, b.Path("x/y/f"))))
	replaced, err := os.Open(b.Path("x/y/g"))
	require.NoError(t, err)
	defer replaced.Close()
	for _, move := range [][2]string{{"x/y/f", "x/y/f2"}, {"x/y/g", "x/y/g2"}, {"x/y", "x/y2"}, {"x", "x2"}} {
		require.NoError(t, unix.Rename(a.Path(move[0]), a.Path(move[1])))
	}
	var stat unix.Stat_t
	require.NoError(t, unix.Fstat(int(replaced.Fd()), &stat))
	require.NoError(t, unix.Rename(b.Path("x2/y2/f2"), b.Path("x2/y2/g2")))
	require.NoError(t, unix.Fstat(int(replaced.Fd()), &stat))
	require.Zero(t, stat.Nlink)
	require.Equal(t, []string{"g2"}, probe.Names(t, b.Path("x2/y2")))
	require.Equal(t, "f", string(probe.Get(t, b.Path("x2/y2/g2"))))
}

func except(err error, expected ...error) error {
	if slices.ContainsFunc(expected, func(e error) bool { return errors.Is(err, e) }) {
		return nil
	}
	return err
}

func plainCreateNeverFails(t *testing.T, a, b probe.Dir) {
	for round := range scaled(100, 2000) {
		name := fmt.Sprint(round)
		together(t, 4, a, b, func(worker int, dir probe.Dir) error {
			file, err := os.OpenFile(dir.Path(name), os.O_RDWR|os.O_CREATE, 0o644)
			if err != nil {
				return err
			}
			_, err = file.WriteAt([]byte{'0' + byte(worker)}, int64(worker))
			return cmp.Or(err, file.Close())
		})
		require.Equal(t, "0123", string(probe.Get(t, []probe.Dir{a, b}[round%2].Path(name))))
	}
}

// readersSeeWholeVersions also demands that no version is older than the last rename.
func readersSeeWholeVersions(t *testing.T, a, b probe.Dir) {
	probe.Put(t, a.Path("f"), record(0, 100))
	var published atomic.Uint32
	end := time.Now().Add(scaled(2*time.Second, 20*time.Second))
	together(t, 4, a, b, func(worker int, dir probe.Dir) (err error) {
		for err == nil && time.Now().Before(end) {
			latest := published.Load()
			if worker == 0 {
				err = os.WriteFile(dir.Path("new"), record(latest+1, 100+int(latest%7)*5000), 0o644)
				err = cmp.Or(err, os.Rename(dir.Path("new"), dir.Path("f")))
				published.Add(1)
				continue
			}
			data, readErr := os.ReadFile(dir.Path("f"))
			id, rest, cutErr := cutRecord(data)
			if err = cmp.Or(readErr, cutErr); err == nil && (id < latest || len(rest) > 0) {
				err = fmt.Errorf("read version %d and %d more bytes after version %d was published", id, len(rest), latest)
			}
		}
		return err
	})
}

// readersKeepUp reads what has just been appended, each reader on one thread. The
// second is on the writer's mount.
func readersKeepUp(t *testing.T, readers int, a, b probe.Dir) {
	const size = 1000
	writer := probe.Open(t, a.Path("f"), os.O_WRONLY|os.O_CREATE)
	probe.WriteAt(t, writer, record(0, size), 0)
	var written atomic.Int64
	end := time.Now().Add(scaled(2*time.Second, 20*time.Second))
	together(t, 1+readers, a, b, func(worker int, dir probe.Dir) error {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		reader, err := os.Open(dir.Path("f"))
		for data := make([]byte, size); err == nil && time.Now().Before(end); {
			last := written.Load()
			if worker == 0 {
				_, err = writer.WriteAt(record(uint32(last+1), size), (last+1)*size)
				written.Add(1)
			} else if n, readErr := reader.ReadAt(data, last*size); !bytes.Equal(data[:n], record(uint32(last), size)) {
				err = errors.Join(fmt.Errorf("reader %d got %d bytes, and not record %d", worker, n, last), readErr)
			}
		}
		return cmp.Or(err, reader.Close())
	})
}

// contention has several threads on each mount fight over a few names. A deadlock
// meets the cluster's timeout. Only a soak run has the machine to itself, to time calls.
func contention(t *testing.T, a, b probe.Dir) {
	require.NoError(t, os.Mkdir(a.Path("d"), 0o755))
	calls := []func(path, other string) error{
		func(path, _ string) error { return os.WriteFile(path, record(1, 5000), 0o644) },
		func(path, _ string) error { return probe.Root.Open(path, os.O_CREATE|os.O_RDWR) },
		func(path, _ string) error { _, err := os.ReadFile(path); return except(err, unix.ENOENT) },
		func(path, _ string) error { _, err := os.Stat(path); return except(err, unix.ENOENT) },
		func(path, _ string) error { return except(unix.Unlink(path), unix.ENOENT) },
		func(path, _ string) error { return except(unix.Chmod(path, 0o664), unix.ENOENT) },
		func(path, _ string) error { return except(unix.Truncate(path, 100), unix.ENOENT) },
		func(path, other string) error { return except(unix.Rename(path, other), unix.ENOENT) },
		func(path, other string) error { return except(unix.Link(path, other), unix.ENOENT, unix.EEXIST) },
		func(path, _ string) error { _, err := os.ReadDir(path[:len(path)-1]); return err },
	}
	end := time.Now().Add(scaled(4*time.Second, time.Minute))
	together(t, 8, a, b, func(worker int, dir probe.Dir) error {
		random := rand.New(rand.NewPCG(1, uint64(worker)))
		path := func() string { return dir.Path([]string{"x", "y", "z", "d/x", "d/y"}[random.IntN(5)]) }
		for began := time.Now(); began.Before(end); began = time.Now() {
			kind := random.IntN(len(calls))
			if err := calls[kind](path(), path()); err != nil {
				return fmt.Errorf("call %d: %w", kind, err)
			}
			if took := time.Since(began); probe.Soak && took > time.Second {
				return fmt.Errorf("call %d took %v", kind, took)
			}
		}
		return nil
	})
	probe.Shell(t, a, b, `diff -r $A $B`)
}
