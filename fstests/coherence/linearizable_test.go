package coherence_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/history"
	"github.com/dfs/dfs/fstests/probe"
)

// TestHistoriesAreLinearizable has two threads on each of three mounts.
//
// A mount's caches take in its own change when the call returns, while another mount
// may see that change a moment earlier. So a mount is one client: its reads overlap
// each other, but its changes overlap only the calls of other mounts. Writes that go
// past the kernel's pages need no such rule. A stat does, since the kernel marks
// attributes as valid just before it stores them, and reads them without a lock.
func TestHistoriesAreLinearizable(t *testing.T) {
	pair := probe.StartPair(t)
	mounts := []*cluster.Mount{pair.A, pair.B, pair.Mount()}
	for name, next := range map[string]func(*client) operation{
		"bytes": bytesOperation(os.O_WRONLY), "bytes through pages": bytesOperation(os.O_RDWR),
		"size": sizeOperation, "attributes": attributeOperation, "names": nameOperation,
	} {
		t.Run(name, func(t *testing.T) {
			for round := range scaled(3, 100) {
				require.NoError(t, history.Check(recordHistory(t, mounts, fmt.Sprint(name, round), uint64(round), next)), "round %d", round)
			}
		})
	}
}

type (
	state     = history.State
	operation = history.Operation
)

// client is a thread with descriptors of its own for the file "f".
type client struct {
	*rand.Rand
	dir   probe.Dir
	mount int
	// fds is by access mode.
	fds [3]int
	// unique is a number that no other operation has, and never zero.
	unique int
}

func recordHistory(t *testing.T, mounts []*cluster.Mount, dir string, seed uint64, next func(*client) operation) []porcupine.Operation {
	file := mounts[0].Path(dir, "f")
	require.NoError(t, os.Mkdir(mounts[0].Path(dir), 0o755))
	require.NoError(t, os.WriteFile(file, make([]byte, len(state{})*page), 0o600))
	require.NoError(t, unix.Setxattr(file, "user.x", []byte("0"), 0))

	histories, turns, began := make([][]porcupine.Operation, 2*len(mounts)), make([]sync.RWMutex, len(mounts)), time.Now()
	var threads sync.WaitGroup
	for id := range histories {
		c := &client{Rand: rand.New(rand.NewPCG(seed, uint64(id))), mount: id / 2, dir: probe.Dir(mounts[id/2].Path(dir))}
		for access := range c.fds {
			c.fds[access] = probe.Fd(probe.Open(t, c.dir.Path("f"), access))
		}
		threads.Go(func() {
			for i := range 100 {
				c.unique = 1 + i*len(histories) + id
				histories[id] = append(histories[id], run(next(c), id, &turns[c.mount], began))
				time.Sleep(time.Duration(c.IntN(200)) * time.Microsecond) // Or one is done before the next begins.
			}
		})
	}
	threads.Wait()
	return slices.Concat(histories...)
}

func run(op operation, id int, turn *sync.RWMutex, began time.Time) porcupine.Operation {
	lock := turn.RLocker()
	if op.Alone {
		lock = turn
	}
	lock.Lock()
	defer lock.Unlock()
	return op.Run(id, began)
}

// bytesOperation takes the start of each page for a number.
func bytesOperation(access int) func(*client) operation {
	return func(c *client) operation { return c.readOrWrite(access) }
}

func (c *client) readOrWrite(access int) operation {
	i, value := c.IntN(len(state{})), c.unique
	data := binary.LittleEndian.AppendUint16(nil, uint16(value))
	if c.IntN(3) == 0 {
		return operation{Name: fmt.Sprint("write ", i, value), Alone: access == os.O_RDWR, Call: func() (any, error) {
			return unix.Pwrite(c.fds[access], data, int64(i*page))
		}, Model: func(s *state) any { s[i] = value; return len(data) }}
	}
	return operation{Name: fmt.Sprint("read ", i), Call: func() (any, error) {
		_, err := unix.Pread(c.fds[os.O_RDWR], data, int64(i*page))
		return int(binary.LittleEndian.Uint16(data)), err
	}, Model: func(s *state) any { return s[i] }}
}

func (c *client) stat() (stat unix.Stat_t, err error) {
	if c.IntN(2) == 0 {
		return stat, unix.Fstat(c.fds[os.O_RDWR], &stat)
	}
	return stat, unix.Stat(c.dir.Path("f"), &stat)
}

// sizeOperation has the file's growth as the state.
func sizeOperation(c *client) operation {
	const initial = len(state{}) * page
	growth := c.unique
	switch c.IntN(5) {
	case 0:
		return operation{Name: fmt.Sprint("truncate ", growth), Alone: true, Call: func() (any, error) {
			return nil, unix.Ftruncate(c.fds[os.O_RDWR], int64(initial+growth))
		}, Model: func(s *state) any { s[0] = growth; return nil }}
	case 1:
		return operation{Name: fmt.Sprint("write up to ", growth), Alone: true, Call: func() (any, error) {
			return unix.Pwrite(c.fds[os.O_RDWR], []byte{1}, int64(initial+growth-1))
		}, Model: func(s *state) any { s[0] = max(s[0], growth); return 1 }}
	}
	return operation{Name: "stat", Alone: true, Call: func() (any, error) {
		stat, err := c.stat()
		return int(stat.Size) - initial, err
	}, Model: func(s *state) any { return s[0] }}
}

// attributeOperation has the mode's lower bits and an xattr as the state.
func attributeOperation(c *client) operation {
	value := c.unique
	switch c.IntN(6) {
	case 0:
		return operation{Name: fmt.Sprint("chmod ", value&0o77), Alone: true, Call: func() (any, error) {
			return nil, unix.Fchmod(c.fds[os.O_RDWR], uint32(0o600|value&0o77))
		}, Model: func(s *state) any { s[0] = value & 0o77; return nil }}
	case 1:
		return operation{Name: fmt.Sprint("setxattr ", value), Alone: true, Call: func() (any, error) {
			return nil, unix.Fsetxattr(c.fds[os.O_RDWR], "user.x", []byte(strconv.Itoa(value)), 0)
		}, Model: func(s *state) any { s[1] = value; return nil }}
	case 2, 3:
		return operation{Name: "getxattr", Call: func() (any, error) {
			return probe.Xattr(c.dir.Path("f"), "user.x")
		}, Model: func(s *state) any { return strconv.Itoa(s[1]) }}
	}
	return operation{Name: "stat", Alone: true, Call: func() (any, error) {
		stat, err := c.stat()
		return int(stat.Mode & 0o77), err
	}, Model: func(s *state) any { return s[0] }}
}

func nameOperation(c *client) operation {
	return history.Names(c.Rand, string(c.dir), c.unique)
}
