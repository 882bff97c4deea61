package coherence_test

import (
	"fmt"
	"io"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/probe"
)

// The kernel keeps the listing for a program that stats the files first, and itself
// checks only the directory's mtime. So every change here sets that back.
func TestKeptListings(t *testing.T) {
	p := probe.StartPair(t)
	const files = 200 // more than one request lists
	quietly := func(t *testing.T, dir probe.Dir, change func() error) {
		require.NoError(t, change())
		require.NoError(t, os.Chtimes(dir.Path(), time.Time{}, time.Unix(1, 0)))
	}
	fill := func(t *testing.T, dir probe.Dir) (names []string) {
		for i := range files {
			names = append(names, fmt.Sprint(i))
			require.NoError(t, os.Symlink("target", dir.Path(names[i])))
		}
		quietly(t, dir, func() error { return nil })
		return names
	}
	open := func(t *testing.T, dir probe.Dir) *os.File {
		// The pause outlasts the kernel's names.
		probe.Shell(t, dir, dir, `sleep 0.2; cd "$A"; stat $(seq 1 199) >/dev/null`)
		f, err := os.Open(dir.Path())
		require.NoError(t, err)
		t.Cleanup(func() { f.Close() })
		return f
	}
	list := func(t *testing.T, f *os.File) []string {
		_, err := f.Seek(0, io.SeekStart)
		require.NoError(t, err)
		names, err := f.Readdirnames(0)
		require.NoError(t, err)
		return names
	}

	p.Check("needs no daemon", func(t *testing.T, a, _ probe.Dir) {
		names, f := fill(t, a), open(t, a)
		require.Equal(t, names, list(t, f))
		p.A.Freeze()
		defer p.A.Thaw()
		var got []string
		listed := make(chan error, 1)
		go func() {
			_, err := f.Seek(0, io.SeekStart)
			if err == nil {
				got, err = f.Readdirnames(0)
			}
			listed <- err
		}()
		require.NoError(t, outcome(t, listed))
		require.Equal(t, names, got)
	})
	p.Check("so many changes that the directory gets no lease", func(t *testing.T, a, b probe.Dir) {
		names, f := fill(t, a), open(t, a)
		for range 5 {
			require.Equal(t, names, list(t, f))
			quietly(t, b, func() error { return os.Remove(b.Path(names[0])) })
			names = names[1:]
		}
	})
	p.Check("a move of the directory itself", func(t *testing.T, a, _ probe.Dir) {
		probe.Shell(t, a, a, `mkdir "$A/dir" "$A/parent"`)
		fill(t, probe.Dir(a.Path("dir")))
		f := open(t, probe.Dir(a.Path("dir")))
		require.Len(t, list(t, f), files)
		require.NoError(t, os.Rename(a.Path("dir"), a.Path("parent", "dir")))

		var parent unix.Stat_t
		require.NoError(t, unix.Stat(a.Path("parent"), &parent))
		entries, err := probe.ListFrom(int(f.Fd()), 0)
		require.NoError(t, err)
		require.Equal(t, "..", entries[1].Name)
		require.Equal(t, parent.Ino, entries[1].Ino)
	})
	for _, remote := range []bool{true, false} {
		check := func(name string, test func(t *testing.T, a probe.Dir, change func(), after []string)) {
			p.Check(fmt.Sprint(name, ", remote ", remote), func(t *testing.T, a, b probe.Dir) {
				if !remote {
					b = a
				}
				after := slices.Concat(fill(t, a)[1:], []string{"new"})
				test(t, a, func() { quietly(t, b, func() error { return os.Rename(b.Path("0"), b.Path("new")) }) }, after)
			})
		}
		check("a change between openings", func(t *testing.T, a probe.Dir, change func(), after []string) {
			f := open(t, a)
			require.Len(t, list(t, f), files)
			require.NoError(t, f.Close())
			change()
			require.Equal(t, after, list(t, open(t, a)))
		})
		check("a change before a rewind", func(t *testing.T, a probe.Dir, change func(), after []string) {
			f := open(t, a)
			require.Len(t, list(t, f), files)
			change()
			require.Equal(t, after, list(t, f))
		})
		check("a change during the listing", func(t *testing.T, a probe.Dir, change func(), after []string) {
			f := open(t, a)
			_, err := f.Readdirnames(1)
			require.NoError(t, err)
			change()
			_, err = f.Readdirnames(0)
			require.NoError(t, err)
			require.Equal(t, after, list(t, f))
		})
	}
}
