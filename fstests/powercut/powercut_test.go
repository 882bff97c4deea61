package powercut_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/probe"
)

const (
	pageSize = 4096
	pages    = 16
)

// page returns bytes that tell which step wrote them.
func page(step int) []byte {
	return bytes.Repeat(binary.LittleEndian.AppendUint64(nil, uint64(step)+1), pageSize/8)
}

// stepOf demands that data starts with a whole page.
func stepOf(t *testing.T, data []byte) int {
	require.GreaterOrEqual(t, len(data), pageSize)
	step := int(binary.LittleEndian.Uint64(data)) - 1
	require.GreaterOrEqual(t, step, 0, "a page is a hole")
	probe.SameBytes(t, page(step), data[:pageSize])
	return step
}

func write(path string, data []byte, offset int, sync bool) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, int64(offset)); err == nil && sync {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// workload takes steps until the power goes. Its check is told how many returned.
type workload struct {
	step  func(path string, step int) error
	check func(t *testing.T, path string, steps int)
}

var workloads = map[string]workload{
	"synced log": {
		func(path string, step int) error { return write(path, page(step), step*pageSize, true) },
		func(t *testing.T, path string, steps int) {
			data := probe.Get(t, path)
			for step := range steps {
				require.Equal(t, step, stepOf(t, data[min(step*pageSize, len(data)):]))
			}
		},
	},
	"synced files": {
		func(path string, step int) error { return write(fmt.Sprint(path, step), sized(step), 0, true) },
		func(t *testing.T, path string, steps int) {
			for step := range steps {
				probe.SameBytes(t, sized(step), probe.Get(t, fmt.Sprint(path, step)))
			}
		},
	},
	"unsynced files": {
		func(path string, step int) error { return write(fmt.Sprint(path, step), page(step), 0, false) },
		func(t *testing.T, path string, steps int) {
			for step := range steps {
				if data, err := os.ReadFile(fmt.Sprint(path, step)); !os.IsNotExist(err) {
					require.NoError(t, err)
					require.True(t, bytes.HasPrefix(page(step), data))
				}
			}
		},
	},
	"overwrites of a synced file": {
		func(path string, step int) error {
			if step == 0 {
				return write(path, bytes.Repeat(page(0), pages), 0, true)
			}
			return write(path, page(step), step%pages*pageSize, false)
		},
		func(t *testing.T, path string, _ int) {
			data := probe.Get(t, path)
			require.Len(t, data, pages*pageSize)
			for i := range pages {
				step := stepOf(t, data[i*pageSize:])
				require.True(t, step == 0 || step%pages == i)
			}
		},
	},
	"renames over a synced file": {
		func(path string, step int) error {
			if step == 0 {
				return write(path, page(0), 0, true)
			}
			if err := write(path+".new", page(step), 0, false); err != nil {
				return err
			}
			return os.Rename(path+".new", path)
		},
		func(t *testing.T, path string, _ int) { stepOf(t, probe.Get(t, path)) },
	},
}

// sized makes some files large enough for blocks of their own.
func sized(step int) []byte {
	if step%16 == 2 {
		return probe.Noise(byte(step), 5<<20)
	}
	return page(step)
}

func TestSyncedBytesSurvivePowerCutsUnderLoad(t *testing.T) {
	for _, masters := range []int{1, 3} {
		t.Run(fmt.Sprint(masters, " masters"), func(t *testing.T) {
			s := start(t, masters)
			for round := range 2 {
				s.cutUnderLoad(round)
			}
		})
	}
}

func (s *site) cutUnderLoad(round int) {
	const minSteps = 4
	path := func(name string) string { return s.mount.Path(fmt.Sprint(round, " ", name)) }
	var workers sync.WaitGroup
	done := map[string]*atomic.Int64{}
	for name, w := range workloads {
		steps := new(atomic.Int64)
		done[name] = steps
		workers.Go(func() {
			for w.step(path(name), int(steps.Load())) == nil {
				steps.Add(1)
			}
		})
	}
	for name, steps := range done {
		s.Await(name+" are under way", func() bool { return steps.Load() >= minSteps })
	}
	time.Sleep(rand.N(time.Second))
	s.cutPower()
	workers.Wait()
	s.powerOn()
	for name, w := range workloads {
		s.t.Logf("%s: %d steps", name, done[name].Load())
		w.check(s.t, path(name), int(done[name].Load()))
	}
}

func TestBytesThatWereTruncatedAwayAreNotMissed(t *testing.T) {
	s := start(t, 1)
	path := s.mount.Path("journal")
	require.NoError(t, write(s.mount.Path("neighbour"), page(0), 0, true))
	require.NoError(t, write(path, page(1), 0, true))
	s.mount.Restart() // What follows goes to another block.
	require.NoError(t, write(s.mount.Path("neighbour"), page(2), pageSize, true))
	require.NoError(t, write(path, page(3), pageSize, false))
	require.NoError(t, os.Truncate(path, pageSize))
	require.NoError(t, probe.Open(t, s.mount.Dir, os.O_RDONLY).Sync())
	s.cutPower()
	s.powerOn()

	probe.SameBytes(t, page(1), probe.Get(t, path))
	require.NoError(t, write(path, page(4), pageSize, true))
}
