package history

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// Names draws a call on three symbolic links in dir. Their targets are the state, zero
// for none. No other operation may have the same value.
func Names(random *rand.Rand, dir string, value int) Operation {
	i := random.IntN(len(State{}))
	j := (i + 1 + random.IntN(len(State{})-1)) % len(State{})
	path, other := filepath.Join(dir, strconv.Itoa(i)), filepath.Join(dir, strconv.Itoa(j))
	ifExists := func(change func(*State) any) func(*State) any {
		return func(s *State) any {
			if s[i] == 0 {
				return unix.ENOENT
			}
			return change(s)
		}
	}
	switch random.IntN(7) {
	case 0, 1:
		return Operation{Name: fmt.Sprint("symlink ", i, value), Alone: true, Call: func() (any, error) {
			return nil, unix.Symlink(strconv.Itoa(value), path)
		}, Model: func(s *State) any {
			if s[i] != 0 {
				return unix.EEXIST
			}
			s[i] = value
			return nil
		}}
	case 2:
		return Operation{Name: fmt.Sprint("unlink ", i), Alone: true, Call: func() (any, error) {
			return nil, unix.Unlink(path)
		}, Model: ifExists(func(s *State) any { s[i] = 0; return nil })}
	case 3:
		return Operation{Name: fmt.Sprint("rename ", i, j), Alone: true, Call: func() (any, error) {
			return nil, unix.Rename(path, other)
		}, Model: ifExists(func(s *State) any { s[i], s[j] = 0, s[i]; return nil })}
	}
	return Operation{Name: fmt.Sprint("readlink ", i), Call: func() (any, error) {
		target := make([]byte, 16)
		n, err := unix.Readlink(path, target)
		return string(target[:max(n, 0)]), err
	}, Model: ifExists(func(s *State) any { return strconv.Itoa(s[i]) })}
}
