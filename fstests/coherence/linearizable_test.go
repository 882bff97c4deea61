package coherence_test

import (
	"cmp"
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
	"github.com/dfs/dfs/fstests/probe"
)

// TestHistoriesAreLinearizable has two threads on each of three mounts.
//
// A mount's caches take in its own change when the call returns, while another mount
// may see that change a moment earlier. So a mount is one client: its reads overlap
// each other, but its changes overlap only the calls of other mounts. Writes that go
// past the kernel's pages need no such rule.
func TestHistoriesAreLinearizable(t *testing.T) {
	pair := probe.StartPair(t)
	mounts := []*cluster.Mount{pair.A, pair.B, pair.Mount()}
	for name, next := range map[string]func(*client) operation{
		"bytes": bytesOperation(os.O_WRONLY), "bytes through pages": bytesOperation(os.O_RDWR),
		"size": sizeOperation, "attributes": attributeOperation, "names": nameOperation,
	} {
		t.Run(name, func(t *testing.T) {
			for round := range scaled(3, 100) {
				history := recordHistory(t, mounts, fmt.Sprint(name, round), uint64(round), next)
				if result, info := porcupine.CheckOperationsVerbose(sequential, history, cluster.Patience); result != porcupine.Ok {
					t.Fatalf("round %d is %s:\n%s", round, result, describeFailure(history, info))
				}
			}
		})
	}
}

// state is a few numbers, to which each kind of history gives its own meaning.
type state [3]int

// operation is a call on a mount, and what it must do to the state and return.
type operation struct {
	name string
	// alone keeps the other calls on its mount away.
	alone bool
	call  func() (any, error)
	model func(*state) any
}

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

var sequential = porcupine.Model{
	Init: func() any { return state{} },
	Step: func(before, input, output any) (bool, any) {
		s := before.(state)
		want := input.(operation).model(&s)
		return want == output, s
	},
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
				histories[id] = append(histories[id], next(c).run(id, &turns[c.mount], began))
				time.Sleep(time.Duration(c.IntN(200)) * time.Microsecond) // Or one is done before the next begins.
			}
		})
	}
	threads.Wait()
	return slices.SortedFunc(slices.Values(slices.Concat(histories...)), func(x, y porcupine.Operation) int { return cmp.Compare(x.Call, y.Call) })
}

func (op operation) run(id int, turn *sync.RWMutex, began time.Time) porcupine.Operation {
	lock := turn.RLocker()
	if op.alone {
		lock = turn
	}
	lock.Lock()
	defer lock.Unlock()
	start := time.Since(began)
	output, err := op.call()
	if err != nil {
		output = err
	}
	return porcupine.Operation{ClientId: id, Input: op, Output: output, Call: int64(start), Return: int64(time.Since(began))}
}

// describeFailure shows the operations around the end of the longest order that works.
func describeFailure(history []porcupine.Operation, info porcupine.LinearizationInfo) (text string) {
	reached := 0
	for _, order := range info.PartialLinearizations()[0] {
		reached = max(reached, len(order))
	}
	for _, op := range history[max(0, reached-12):min(len(history), reached+8)] {
		text += fmt.Sprintf("%d-%d µs, client %d: %s = %v\n", op.Call/1000, op.Return/1000, op.ClientId, op.Input.(operation).name, op.Output)
	}
	return text
}

// bytesOperation takes the start of each page for a number.
func bytesOperation(access int) func(*client) operation {
	return func(c *client) operation { return c.readOrWrite(access) }
}

func (c *client) readOrWrite(access int) operation {
	i, value := c.IntN(len(state{})), c.unique
	data := binary.LittleEndian.AppendUint16(nil, uint16(value))
	if c.IntN(3) == 0 {
		return operation{fmt.Sprint("write ", i, value), access == os.O_RDWR, func() (any, error) {
			return unix.Pwrite(c.fds[access], data, int64(i*page))
		}, func(s *state) any { s[i] = value; return len(data) }}
	}
	return operation{fmt.Sprint("read ", i), false, func() (any, error) {
		_, err := unix.Pread(c.fds[os.O_RDWR], data, int64(i*page))
		return int(binary.LittleEndian.Uint16(data)), err
	}, func(s *state) any { return s[i] }}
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
		return operation{fmt.Sprint("truncate ", growth), true, func() (any, error) {
			return nil, unix.Ftruncate(c.fds[os.O_RDWR], int64(initial+growth))
		}, func(s *state) any { s[0] = growth; return nil }}
	case 1:
		return operation{fmt.Sprint("write up to ", growth), true, func() (any, error) {
			return unix.Pwrite(c.fds[os.O_RDWR], []byte{1}, int64(initial+growth-1))
		}, func(s *state) any { s[0] = max(s[0], growth); return 1 }}
	}
	return operation{"stat", false, func() (any, error) {
		stat, err := c.stat()
		return int(stat.Size) - initial, err
	}, func(s *state) any { return s[0] }}
}

// attributeOperation has the mode's lower bits and an xattr as the state.
func attributeOperation(c *client) operation {
	value := c.unique
	switch c.IntN(6) {
	case 0:
		return operation{fmt.Sprint("chmod ", value&0o77), true, func() (any, error) {
			return nil, unix.Fchmod(c.fds[os.O_RDWR], uint32(0o600|value&0o77))
		}, func(s *state) any { s[0] = value & 0o77; return nil }}
	case 1:
		return operation{fmt.Sprint("setxattr ", value), true, func() (any, error) {
			return nil, unix.Fsetxattr(c.fds[os.O_RDWR], "user.x", []byte(strconv.Itoa(value)), 0)
		}, func(s *state) any { s[1] = value; return nil }}
	case 2, 3:
		return operation{"getxattr", false, func() (any, error) {
			return probe.Xattr(c.dir.Path("f"), "user.x")
		}, func(s *state) any { return strconv.Itoa(s[1]) }}
	}
	return operation{"stat", false, func() (any, error) {
		stat, err := c.stat()
		return int(stat.Mode & 0o77), err
	}, func(s *state) any { return s[0] }}
}

// nameOperation has the targets of three symbolic links as the state, zero for none.
func nameOperation(c *client) operation {
	i, value := c.IntN(len(state{})), c.unique
	j := (i + 1 + c.IntN(len(state{})-1)) % len(state{})
	path, other := c.dir.Path(strconv.Itoa(i)), c.dir.Path(strconv.Itoa(j))
	ifExists := func(change func(*state) any) func(*state) any {
		return func(s *state) any {
			if s[i] == 0 {
				return unix.ENOENT
			}
			return change(s)
		}
	}
	switch c.IntN(7) {
	case 0, 1:
		return operation{fmt.Sprint("symlink ", i, value), true, func() (any, error) {
			return nil, unix.Symlink(strconv.Itoa(value), path)
		}, func(s *state) any {
			if s[i] != 0 {
				return unix.EEXIST
			}
			s[i] = value
			return nil
		}}
	case 2:
		return operation{fmt.Sprint("unlink ", i), true, func() (any, error) {
			return nil, unix.Unlink(path)
		}, ifExists(func(s *state) any { s[i] = 0; return nil })}
	case 3:
		// The kernel looks up one name after the other, and reports success by itself
		// if another mount's rename makes it find the same inode twice.
		if c.mount != 0 {
			return nameOperation(c)
		}
		return operation{fmt.Sprint("rename ", i, j), true, func() (any, error) {
			return nil, unix.Rename(path, other)
		}, ifExists(func(s *state) any { s[i], s[j] = 0, s[i]; return nil })}
	}
	return operation{fmt.Sprint("readlink ", i), false, func() (any, error) {
		target := make([]byte, 16)
		n, err := unix.Readlink(path, target)
		return string(target[:max(n, 0)]), err
	}, ifExists(func(s *state) any { return strconv.Itoa(s[i]) })}
}
