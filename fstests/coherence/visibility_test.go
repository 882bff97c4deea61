package coherence_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
)

// Each check looks through B first, so that B has something stale to serve.
func TestNextCallSeesIt(t *testing.T) {
	t.Parallel()
	pair := probe.StartPair(t)
	pair.Check("bytes under the same size and mtime", bytesUnderTheSameSizeAndMtime)
	pair.Check("growing and shrinking file", growingAndShrinkingFile)
	pair.Check("writers that share a page", writersThatShareAPage)
	pair.Check("names", names)
	pair.Check("open directory", openDirectory)
	pair.Check("moved directory", movedDirectory)
	pair.Check("name moved into a contested directory", nameMovedIntoAContestedDirectory)
	pair.Check("attributes", attributes)
	pair.Check("permissions", permissions)
	pair.Check("permissions of a file with stale pages", permissionsOverStalePages)
	pair.Check("xattrs", xattrs)
	pair.Check("open file outlives its name", openFileOutlivesItsName)
	pair.Check("mappings", mappings)
}

func bytesUnderTheSameSizeAndMtime(t *testing.T, a, b probe.Dir) {
	writer, reader := probe.Open(t, a.Path("f"), os.O_RDWR|os.O_CREATE), probe.Open(t, b.Path("f"), os.O_RDONLY)
	for round := range 20 {
		data := probe.Noise(byte(round), 5*page+7)
		probe.WriteAt(t, writer, data, 0)
		require.NoError(t, os.Chtimes(a.Path("f"), time.Unix(1, 0), time.Unix(1, 0)))
		probe.SameBytes(t, data, probe.ReadAt(t, reader, mib, 0))
		probe.SameBytes(t, data, probe.ReadAt(t, reader, mib, 0))
	}
}

func growingAndShrinkingFile(t *testing.T, a, b probe.Dir) {
	writer, reader := probe.Open(t, a.Path("f"), os.O_WRONLY|os.O_CREATE), probe.Open(t, b.Path("f"), os.O_RDONLY)
	looks := []func() int64{
		func() int64 { return int64(len(probe.ReadAt(t, reader, mib, 0))) },
		func() int64 { return probe.Fstat(t, reader).Size },
		func() int64 { return probe.Stat(t, b.Path("f")).Size },
		func() int64 { size, _ := reader.Seek(0, io.SeekEnd); return size },
	}
	var content []byte
	for round := range 60 {
		if round%3 == 2 {
			content = content[:len(content)-1500]
			require.NoError(t, writer.Truncate(int64(len(content))))
		} else {
			data := probe.Noise(byte(round), 1000+100*round)
			probe.WriteAt(t, writer, data, len(content))
			content = append(content, data...)
		}
		if round%5 == 0 {
			require.NoError(t, os.Chtimes(a.Path("f"), time.Unix(1, 0), time.Unix(1, 0)))
		}
		require.EqualValues(t, len(content), looks[round%len(looks)](), "round %d", round)
		onAnotherThread(func() { looks[round/5%len(looks)]() })
		probe.SameBytes(t, content, probe.ReadAt(t, reader, mib, 0))
	}
}

// The kernel keeps the timeout that the name got under the other directory's lease.
func nameMovedIntoAContestedDirectory(t *testing.T, a, b probe.Dir) {
	require.NoError(t, os.Mkdir(a.Path("spool"), 0o755))
	require.NoError(t, os.Mkdir(a.Path("tmp"), 0o755))
	for round := range 10 {
		name := fmt.Sprint(round)
		probe.Put(t, a.Path("tmp/"+name), "mail")
		require.NoError(t, os.Rename(a.Path("tmp/"+name), a.Path("spool/"+name)))
		require.NoError(t, os.Remove(b.Path("spool/"+name)))
		require.NoFileExists(t, a.Path("spool/"+name))
	}
}

func onAnotherThread(call func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var other sync.WaitGroup
	other.Go(call)
	other.Wait()
}

func writersThatShareAPage(t *testing.T, a, b probe.Dir) {
	files := []*os.File{probe.Open(t, a.Path("f"), os.O_RDWR|os.O_CREATE), probe.Open(t, b.Path("f"), os.O_RDWR)}
	want := probe.Noise(1, 1000) // Long enough to meet the mounts' periodic work.
	for i := range want {
		probe.WriteAt(t, files[i%2], want[i:i+1], i)
		probe.SameBytes(t, want[:i+1], probe.ReadAt(t, files[i/2%2], page, 0))
	}
}

func names(t *testing.T, a, b probe.Dir) {
	for round := range 5 {
		require.NoFileExists(t, b.Path("f"))
		require.Empty(t, probe.Names(t, b.Path()))
		probe.Put(t, a.Path("f"), fmt.Sprint(round))
		require.Equal(t, fmt.Sprint(round), string(probe.Get(t, b.Path("f"))))
		require.Equal(t, []string{"f"}, probe.Names(t, b.Path()))

		require.NoFileExists(t, b.Path("g"))
		require.NoError(t, os.Rename(a.Path("f"), a.Path("g")))
		require.NoFileExists(t, b.Path("f"))
		require.FileExists(t, b.Path("g"))

		require.NoError(t, os.Remove(a.Path("g")))
		require.NoError(t, os.Symlink(fmt.Sprint(round), a.Path("g")))
		target, err := os.Readlink(b.Path("g"))
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint(round), target)
		require.NoError(t, os.Remove(a.Path("g")))
		a, b = b, a
	}
}

func openDirectory(t *testing.T, a, b probe.Dir) {
	dir := probe.Open(t, b.Path(), os.O_RDONLY)
	for count := range 5 {
		entries, err := probe.ListFrom(probe.Fd(dir), 0)
		require.NoError(t, err)
		require.Len(t, entries, 2+count)
		require.EqualValues(t, 2+count, probe.Fstat(t, dir).Nlink)
		require.NoError(t, os.Mkdir(a.Path(fmt.Sprint(count)), 0o755))
	}
}

func movedDirectory(t *testing.T, a, b probe.Dir) {
	require.NoError(t, os.MkdirAll(a.Path("outer/inner"), 0o755))
	probe.Put(t, a.Path("outer/inner/f"), "f")
	inner := probe.Open(t, b.Path("outer/inner"), os.O_RDONLY)
	require.FileExists(t, b.Path("outer/inner/f"))

	// The two change places, which contradicts the tree that B's kernel has.
	require.NoError(t, os.Rename(a.Path("outer/inner"), a.Path("inner")))
	require.NoError(t, os.Rename(a.Path("outer"), a.Path("inner/outer")))
	require.DirExists(t, b.Path("inner/outer"))
	require.NoDirExists(t, b.Path("outer"))
	require.Equal(t, "f", string(probe.Get(t, b.Path("inner/f"))))
	require.NoError(t, unix.Mkdirat(probe.Fd(inner), "new", 0o755))
	require.Equal(t, []string{"f", "new", "outer"}, probe.Names(t, a.Path("inner")))
	require.Equal(t, probe.Stat(t, a.Path("inner")).Ino, probe.Stat(t, b.Path("inner/outer")+"/..").Ino)
}

func attributes(t *testing.T, a, b probe.Dir) {
	writer, reader := probe.Open(t, a.Path("f"), os.O_RDWR|os.O_CREATE), probe.Open(t, b.Path("f"), os.O_RDONLY)
	for round := range int64(8) {
		probe.WriteAt(t, writer, "so that A buffers the change", 0)
		require.NoError(t, writer.Chmod(0o600|os.FileMode(round)))
		require.EqualValues(t, unix.S_IFREG|0o600|round, probe.Stat(t, b.Path("f")).Mode)
		require.NoError(t, os.Chtimes(a.Path("f"), time.Unix(round, 1), time.Unix(round, 2)))
		require.Equal(t, unix.Timespec{Sec: round, Nsec: 2}, probe.Fstat(t, reader).Mtim)
		require.NoError(t, os.Link(a.Path("f"), a.Path(fmt.Sprint(round))))
		require.EqualValues(t, 2+round, probe.Fstat(t, reader).Nlink)
		require.Equal(t, probe.Fstat(t, writer).Ctim, probe.Fstat(t, reader).Ctim)
	}
}

func permissions(t *testing.T, a, b probe.Dir) {
	probe.NeedRoot(t)
	require.NoError(t, os.Mkdir(a.Path("d"), 0o755))
	for round := range 5 {
		probe.Put(t, a.Path("d/f"), "public")
		require.NoError(t, probe.Bob.Open(b.Path("d/f"), os.O_RDONLY))
		require.Equal(t, "public", string(probe.Get(t, b.Path("d/f"))))
		require.NoError(t, os.Chmod(a.Path("d/f"), 0o600))
		probe.Put(t, a.Path("d/f"), "secret")
		require.ErrorIs(t, probe.Bob.Open(b.Path("d/f"), os.O_RDONLY), unix.EACCES, "round %d", round)
		require.NoError(t, os.Chmod(a.Path("d/f"), 0o644))
		require.NoError(t, os.Chmod(a.Path("d"), 0o700))
		require.ErrorIs(t, probe.Bob.Open(b.Path("d/f"), os.O_RDONLY), unix.EACCES)
		require.NoError(t, os.Chmod(a.Path("d"), 0o755))
	}
}

// Dropping the pages must not make the kernel ignore the new mode.
func permissionsOverStalePages(t *testing.T, a, b probe.Dir) {
	probe.NeedRoot(t)
	probe.Put(t, a.Path("f"), "public")
	for round := range 20 {
		require.NoError(t, os.Chmod(a.Path("f"), 0o644))
		probe.Get(t, b.Path("f"))
		probe.Put(t, a.Path("f"), probe.Noise(1, 10+round))
		probe.Stat(t, b.Path("f"))
		require.NoError(t, os.Chmod(a.Path("f"), 0o600))
		require.ErrorIs(t, probe.Bob.Open(b.Path("f"), os.O_RDONLY), unix.EACCES, "round %d", round)
	}
}

func xattrs(t *testing.T, a, b probe.Dir) {
	probe.Put(t, a.Path("f"), "")
	for round := range 5 {
		_, err := probe.Xattr(b.Path("f"), "user.x")
		require.ErrorIs(t, err, unix.ENODATA)
		for _, want := range []string{"first", fmt.Sprint(round)} {
			require.NoError(t, unix.Setxattr(a.Path("f"), "user.x", []byte(want), 0))
			value, err := probe.Xattr(b.Path("f"), "user.x")
			require.NoError(t, err)
			require.Equal(t, want, value)
		}
		require.NoError(t, unix.Removexattr(a.Path("f"), "user.x"))
		list, err := probe.XattrNames(b.Path("f"))
		require.NoError(t, err)
		require.Empty(t, list)
	}
}

func openFileOutlivesItsName(t *testing.T, a, b probe.Dir) {
	data := probe.Noise(1, 3*mib)
	probe.Put(t, a.Path("f"), data)
	file := probe.Open(t, b.Path("f"), os.O_RDWR)
	require.NoError(t, os.Remove(a.Path("f")))
	require.Zero(t, probe.Fstat(t, file).Nlink)
	time.Sleep(7 * time.Second) // Longer than the master keeps a file that nobody has open.
	probe.SameBytes(t, data, probe.ReadAt(t, file, 4*mib, 0))
	probe.WriteAt(t, file, "more", len(data))
	require.NoError(t, file.Sync())
	require.NoError(t, file.Close())
}

func mappings(t *testing.T, a, b probe.Dir) {
	probe.Put(t, a.Path("f"), make([]byte, 2*page))
	onA, onB := probe.Open(t, a.Path("f"), os.O_RDWR), probe.Open(t, b.Path("f"), os.O_RDWR)
	memory := probe.Map(t, onB, 2*page, unix.PROT_READ|unix.PROT_WRITE)
	require.Zero(t, memory[page])

	copy(memory, "stored")
	require.NoError(t, unix.Msync(memory, unix.MS_SYNC))
	require.Equal(t, "stored", string(probe.ReadAt(t, onA, 6, 0)))

	require.NoError(t, onB.Close())
	probe.WriteAt(t, onA, "written", page)
	require.Eventually(t, func() bool { return bytes.HasPrefix(memory[page:], []byte("written")) }, cluster.Patience, time.Millisecond)

	copy(memory, "unmapped")
	require.NoError(t, unix.Munmap(memory))
	require.Equal(t, "unmapped", string(probe.ReadAt(t, onA, 8, 0)))
}
