package semantics_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/probe"
)

func TestDirectories(t *testing.T) {
	t.Parallel()
	pair := probe.StartPair(t)
	pair.Check("unlink while listing", unlinkWhileListing)
	pair.Check("stable offsets", stableOffsets)
}

func fill(t *testing.T, dir probe.Dir, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint("entry", i))
		require.NoError(t, unix.Mknod(dir.Path(names[i]), unix.S_IFREG|0o644, 0))
	}
	return names
}

func unlinkWhileListing(t *testing.T, a, b probe.Dir) {
	const count = 20_000
	fill(t, a, count)
	fd, removed := probe.Fd(probe.Open(t, a.Path(), os.O_RDONLY)), 0
	for {
		entries, err := probe.Getdents(fd, 1000)
		require.NoError(t, err)
		if len(entries) == 0 {
			break
		}
		for _, e := range entries {
			if e.Type != unix.DT_DIR {
				require.NoError(t, unix.Unlinkat(fd, e.Name, 0), "a name came twice")
				removed++
			}
		}
	}
	require.Equal(t, count, removed)
	require.NoError(t, unix.Rmdir(b.Path()))
}

func stableOffsets(t *testing.T, a, b probe.Dir) {
	fill(t, a, 1500)
	listFrom := func(fd int, offset int64) []probe.Entry {
		entries, err := probe.ListFrom(fd, offset)
		require.NoError(t, err)
		return entries
	}
	first := probe.Fd(probe.Open(t, a.Path(), os.O_RDONLY))
	all := listFrom(first, 0)
	require.Len(t, all, 1502)
	removed := map[string]bool{}
	for i := 2; i < len(all); i += 7 {
		require.NoError(t, os.Remove(b.Path(all[i].Name)))
		removed[all[i].Name] = true
	}
	for _, at := range []int{1400, 1031, 1025, 100, 2, 1, 0} {
		var want []probe.Entry
		for _, e := range all[at+1:] {
			if !removed[e.Name] {
				want = append(want, e)
			}
		}
		for _, fd := range []int{first, probe.Fd(probe.Open(t, a.Path(), os.O_RDONLY)), probe.Fd(probe.Open(t, b.Path(), os.O_RDONLY))} {
			require.Equal(t, want, listFrom(fd, all[at].Next))
		}
	}
}
