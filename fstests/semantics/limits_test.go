package semantics_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/internal/posix"
)

func TestLimits(t *testing.T) {
	t.Parallel()
	pair := probe.StartPair(t)
	pair.Check("names", nameLimits)
	pair.Check("link target", targetLimit)
	pair.Check("file size", sizeLimit)
	pair.Check("xattrs", xattrLimits)
	pair.Check("ACL", aclLimit)
	if probe.Soak {
		pair.Check("link count", linkLimit)
	}
}

func nameLimits(t *testing.T, a, b probe.Dir) {
	names := []string{"new\nline", "\xff\xfe not UTF-8", strings.Repeat("n", posix.MaxName)}
	for _, name := range names {
		probe.Put(t, a.Path(name), name)
		require.Equal(t, name, string(probe.Get(t, b.Path(name))))
	}
	require.ElementsMatch(t, names, probe.Names(t, b.Path()))
	long, short := a.Path(strings.Repeat("n", posix.MaxName+1)), a.Path(names[0])
	for i, err := range []error{
		probe.Root.Open(long, os.O_CREATE), probe.Root.Open(long, os.O_RDONLY), unix.Mkdir(long, 0o755), unix.Unlink(long),
		unix.Symlink("x", long), unix.Link(short, long), unix.Rename(short, long),
	} {
		require.Equal(t, unix.ENAMETOOLONG, err, "call %d", i)
	}
	var space unix.Statfs_t
	require.NoError(t, unix.Statfs(a.Path(), &space))
	require.EqualValues(t, posix.MaxName, space.Namelen)
}

func targetLimit(t *testing.T, a, b probe.Dir) {
	longest := strings.Repeat("t", posix.MaxTarget)
	require.Equal(t, unix.ENAMETOOLONG, unix.Symlink(longest+"t", a.Path("l")))
	require.NoError(t, unix.Symlink(longest, a.Path("l")))
	target, err := os.Readlink(b.Path("l"))
	require.NoError(t, err)
	require.Equal(t, longest, target)
}

func sizeLimit(t *testing.T, a, b probe.Dir) {
	file := probe.Open(t, a.Path("f"), os.O_RDWR|os.O_CREATE)
	probe.WriteAt(t, file, "z", posix.MaxFileSize-1)
	_, err := file.WriteAt([]byte("z"), posix.MaxFileSize)
	require.ErrorIs(t, err, unix.EFBIG)
	_, err = probe.Open(t, b.Path("f"), os.O_WRONLY|os.O_APPEND).WriteString("z")
	require.ErrorIs(t, err, unix.EFBIG)
	require.ErrorIs(t, file.Truncate(posix.MaxFileSize+1), unix.EFBIG)
	require.ErrorIs(t, unix.Fallocate(probe.Fd(file), 0, posix.MaxFileSize, 1), unix.EFBIG)
	require.EqualValues(t, posix.MaxFileSize, probe.Stat(t, b.Path("f")).Size)
	require.Equal(t, "\x00z", string(probe.ReadAt(t, probe.Open(t, b.Path("f"), os.O_RDONLY), page, posix.MaxFileSize-2)))
}

func xattrLimits(t *testing.T, a, b probe.Dir) {
	probe.Put(t, a.Path("f"), "")
	set := func(name string, size int) error { return unix.Setxattr(a.Path("f"), name, probe.Noise(1, size), 0) }
	longest := "user." + strings.Repeat("n", posix.MaxName-len("user."))
	require.Equal(t, unix.ERANGE, set(longest+"n", 1))
	require.Equal(t, unix.E2BIG, set(longest, posix.MaxXattrValue+1))
	require.Equal(t, unix.EOPNOTSUPP, set("unknown.x", 1))
	require.NoError(t, set(longest, posix.MaxXattrValue))
	value, err := probe.Xattr(b.Path("f"), longest)
	require.NoError(t, err)
	probe.SameBytes(t, probe.Noise(1, posix.MaxXattrValue), []byte(value))
	for i := range posix.MaxXattrs/posix.MaxXattrValue - 2 {
		require.NoError(t, set(fmt.Sprint("user.", i), posix.MaxXattrValue))
	}
	require.Equal(t, unix.ENOSPC, set("user.last", posix.MaxXattrValue))
	require.NoError(t, unix.Removexattr(b.Path("f"), longest))
	require.NoError(t, set("user.last", posix.MaxXattrValue))
}

func aclLimit(t *testing.T, a, _ probe.Dir) {
	withUsers := func(count int) []byte {
		entries := []aclEntry{{aclOwner, 7, 0}}
		for i := range count {
			entries = append(entries, aclEntry{aclUser, 5, uint32(i)})
		}
		return encodeACL(append(entries, aclEntry{aclOwningGroup, 5, 0}, aclEntry{aclMask, 5, 0}, aclEntry{aclOther, 5, 0}))
	}
	most := (posix.MaxACL - len(withUsers(0))) / (len(withUsers(1)) - len(withUsers(0)))
	require.NoError(t, unix.Setxattr(a.Path(), posix.AccessACL, withUsers(most), 0))
	require.Equal(t, unix.E2BIG, unix.Setxattr(a.Path(), posix.AccessACL, withUsers(most+1), 0))
	value, err := probe.Xattr(a.Path(), posix.AccessACL)
	require.NoError(t, err)
	require.Len(t, value, len(withUsers(most)))
}

func linkLimit(t *testing.T, a, b probe.Dir) {
	probe.Put(t, a.Path("f"), "")
	for i := range posix.MaxLinks - 1 {
		require.NoError(t, os.Link(a.Path("f"), a.Path(fmt.Sprint(i))))
	}
	require.EqualValues(t, posix.MaxLinks, probe.Stat(t, b.Path("f")).Nlink)
	require.ErrorIs(t, os.Link(b.Path("f"), b.Path("more")), unix.EMLINK)
}
