package semantics_test

import (
	"bytes"
	"cmp"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
)

func TestFiles(t *testing.T) {
	t.Parallel()
	pair := probe.StartPair(t)
	pair.Check("overwrite, truncate and extend", overwriteTruncateExtend)
	pair.Check("parent is renamed", parentIsRenamed)
	pair.Check("nameless", namelessFiles)
	pair.Check("links from both mounts", linksFromBothMounts)
	pair.Check("O_DIRECT", directIO)
	pair.Check("FIFOs and sockets", fifosAndSockets)
	pair.Check("copy of a file that grew elsewhere", copyOfAGrownFile)
}

func overwriteTruncateExtend(t *testing.T, a, b probe.Dir) {
	file, bs := probe.Open(t, a.Path("f"), os.O_RDWR|os.O_CREATE), bytes.Repeat([]byte("b"), 800_000)
	probe.WriteAt(t, file, bytes.Repeat([]byte("a"), 900_000), 0)
	probe.WriteAt(t, file, bs, 0)
	require.NoError(t, cmp.Or(file.Truncate(800_000), file.Truncate(900_000)))
	for _, dir := range []probe.Dir{a, b} {
		probe.SameBytes(t, append(bs, make([]byte, 100_000)...), probe.Get(t, dir.Path("f")))
	}
}

func parentIsRenamed(t *testing.T, a, b probe.Dir) {
	require.NoError(t, os.Mkdir(a.Path("old"), 0o755))
	file := probe.Open(t, a.Path("old/f"), os.O_WRONLY|os.O_CREATE)
	probe.WriteAt(t, file, "one ", 0)
	require.NoError(t, os.Rename(a.Path("old"), a.Path("newer")))
	probe.WriteAt(t, file, "two ", 4)
	require.NoError(t, os.Rename(b.Path("newer"), b.Path("newest")))
	probe.WriteAt(t, file, "three", 8)
	require.NoError(t, file.Close())
	require.Equal(t, "one two three", string(probe.Get(t, b.Path("newest/f"))))
}

func namelessFiles(t *testing.T, a, b probe.Dir) {
	replace := func(path string) error { return cmp.Or(os.WriteFile(path+"2", nil, 0o644), os.Rename(path+"2", path)) }
	for _, takeName := range []func(string) error{os.Remove, replace} {
		for _, dir := range []probe.Dir{a, b} {
			file := probe.Open(t, a.Path("f"), os.O_RDWR|os.O_CREATE)
			probe.WriteAt(t, file, "before ", 0)
			require.NoError(t, takeName(dir.Path("f")))
			probe.WriteAt(t, file, "and after it", 7)
			require.NoError(t, cmp.Or(file.Truncate(16), file.Chmod(0o400), file.Sync()))
			stat := probe.Fstat(t, file)
			require.Equal(t, attributes{Mode: "100400", UID: stat.Uid, GID: stat.Gid, Size: 16}, attributesOf(&stat))
			require.Equal(t, "before and after", string(probe.ReadAt(t, file, page, 0)))
			require.NoError(t, file.Close())
		}
	}
}

func linksFromBothMounts(t *testing.T, a, b probe.Dir) {
	probe.Put(t, a.Path("f"), "")
	ino := probe.Stat(t, a.Path("f")).Ino
	expect := func(err error, names ...string) {
		t.Helper()
		require.NoError(t, err)
		for _, dir := range []probe.Dir{a, b} {
			require.Equal(t, names, probe.Names(t, dir.Path()))
			for _, name := range names {
				stat := probe.Stat(t, dir.Path(name))
				require.Equal(t, ino, stat.Ino)
				require.EqualValues(t, len(names), stat.Nlink)
			}
		}
	}
	expect(os.Link(b.Path("f"), b.Path("g")), "f", "g")
	expect(os.Link(a.Path("g"), a.Path("h")), "f", "g", "h")
	expect(unix.Rename(b.Path("f"), b.Path("h")), "f", "g", "h")
	expect(os.Rename(b.Path("f"), b.Path("i")), "g", "h", "i")
	expect(os.Remove(a.Path("i")), "g", "h")
	expect(os.Remove(b.Path("g")), "h")
}

func directIO(t *testing.T, a, b probe.Dir) {
	data := probe.Noise(1, 3*mib)
	probe.Put(t, a.Path("f"), data)
	var files []*os.File
	for _, dir := range []probe.Dir{a, b} {
		files = append(files, probe.Open(t, dir.Path("f"), os.O_RDWR), probe.Open(t, dir.Path("f"), os.O_RDWR|unix.O_DIRECT))
	}
	for round := range 8 {
		patch, offset := probe.Noise(byte(2+round), page<<round), round*3*page
		probe.WriteAt(t, files[round%len(files)], patch, offset)
		copy(data[offset:], patch)
		for _, file := range files {
			probe.SameBytes(t, data, probe.ReadAt(t, file, 4*mib, 0))
		}
	}
}

func fifosAndSockets(t *testing.T, a, b probe.Dir) {
	require.Equal(t, "through\n", probe.Shell(t, a, b, `mkfifo $A/fifo; echo through >$B/fifo & cat $B/fifo; wait`))
	listener, err := net.Listen("unix", a.Path("socket"))
	require.NoError(t, err)
	defer listener.Close()
	conn, err := net.Dial("unix", a.Path("socket"))
	require.NoError(t, err)
	require.NoError(t, conn.Close())
	require.EqualValues(t, unix.S_IFSOCK, probe.Stat(t, b.Path("socket")).Mode&unix.S_IFMT)
}

// copyOfAGrownFile copies as cp and Go do, which try copy_file_range first.
func copyOfAGrownFile(t *testing.T, a, b probe.Dir) {
	data := probe.Noise(1, 10*page)
	writer := probe.Open(t, a.Path("f"), os.O_WRONLY|os.O_CREATE)
	probe.WriteAt(t, writer, data[:page], 0)
	require.EqualValues(t, page, probe.Stat(t, b.Path("f")).Size)
	probe.WriteAt(t, writer, data[page:], page)
	_, err := io.Copy(probe.Open(t, b.Path("copy"), os.O_WRONLY|os.O_CREATE), probe.Open(t, b.Path("f"), os.O_RDONLY))
	require.NoError(t, err)
	probe.SameBytes(t, data, probe.Get(t, a.Path("copy")))
}

func TestCloneCopiesNoBytes(t *testing.T) {
	t.Parallel()
	pair := probe.StartPair(t)
	data := probe.Noise(1, 8*mib)
	probe.Put(t, pair.A.Path("f"), data)
	from, to := probe.Open(t, pair.B.Path("f"), os.O_RDONLY), probe.Open(t, pair.B.Path("g"), os.O_RDWR|os.O_CREATE)
	for _, chunkd := range pair.Chunkds {
		chunkd.Freeze()
	}
	n, err := unix.CopyFileRange(probe.Fd(from), new(int64(1)), probe.Fd(to), new(int64(5)), 100*mib, 0)
	for _, chunkd := range pair.Chunkds {
		chunkd.Thaw()
	}
	require.NoError(t, err)
	require.Equal(t, len(data)-1, n)

	probe.Put(t, pair.A.Path("f"), "the copy is a file of its own")
	probe.SameBytes(t, slices.Concat(make([]byte, 5), data[1:]), probe.Get(t, pair.A.Path("g")))
}

// TestSynchronousWritesOutliveTheMount kills the daemon before any close or timer could commit.
func TestSynchronousWritesOutliveTheMount(t *testing.T) {
	// Not in parallel: another test's exec would flush the files.
	c := cluster.Start(t, cluster.Config{LeaseTerm: 2 * time.Second})
	a, b := c.Mount(), c.Mount()
	flags := map[string]int{
		"sync": os.O_WRONLY | os.O_SYNC, "paged": os.O_RDWR | os.O_SYNC, "append": os.O_RDWR | os.O_APPEND | unix.O_DSYNC,
		"direct": os.O_RDWR | unix.O_DIRECT,
	}
	data := probe.Noise(1, page)
	var files []*os.File
	for name := range flags {
		files = append(files, probe.Open(t, a.Path(name), os.O_CREATE|flags[name]))
	}
	for _, file := range files {
		probe.WriteAt(t, file, data, 0)
	}
	a.Kill()
	for name := range flags {
		probe.SameBytes(t, data, probe.Get(t, b.Path(name)))
	}
}
