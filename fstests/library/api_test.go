package library_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
)

// apiCase gets two clients, whose root is a new directory.
type apiCase func(t *testing.T, a, b *client.Client)

func TestAPI(t *testing.T) {
	c := cluster.Start(t, cluster.Config{})
	top := connect(t, c, client.Config{})
	for name, run := range map[string]apiCase{
		"io/fs": ioFS, "errors": errorsOfOS, "paths": paths, "reading and writing": readingAndWriting,
		"layout": layout, "attributes": attributes, "removing trees": removingTrees, "locks": locks, "tiny commits": tinyCommits,
	} {
		t.Run(name, func(t *testing.T) {
			require.NoError(t, top.MkdirAll(t.Context(), name, 0o755))
			run(t, connect(t, c, client.Config{Root: name}), connect(t, c, client.Config{Root: name}))
		})
	}
}

func ioFS(t *testing.T, a, b *client.Client) {
	ctx := t.Context()
	require.NoError(t, a.MkdirAll(ctx, "/d/e/empty", 0o755))
	require.NoError(t, a.WriteFile(ctx, "/d/e/f", noise(1, 5000), 0o644))
	require.NoError(t, a.WriteFile(ctx, "top", nil, 0o600))
	require.NoError(t, a.Symlink(ctx, "e/f", "d/link"))
	require.NoError(t, fstest.TestFS(b.FS(ctx), "d/e/f", "d/e/empty", "top", "d/link"))
}

func errorsOfOS(t *testing.T, a, _ *client.Client) {
	ctx := t.Context()
	require.NoError(t, a.MkdirAll(ctx, "dir/sub", 0o755))
	require.NoError(t, a.WriteFile(ctx, "file", []byte("x"), 0o644))
	require.NoError(t, a.Symlink(ctx, "loop", "loop"))
	second := func(_ any, err error) error { return err }
	closed, readOnly := must(a.Open(ctx, "file")), must(a.Open(ctx, "file"))
	require.NoError(t, closed.Close())
	cancelled, cancel := context.WithCancel(ctx)
	cancel()

	for i, c := range []struct{ got, want error }{
		{second(a.Open(ctx, "missing")), fs.ErrNotExist},
		{second(a.Stat(ctx, "")), fs.ErrNotExist},
		{second(a.Append(ctx, "missing")), fs.ErrNotExist},
		{second(a.OpenFile(ctx, "file", os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644)), fs.ErrExist},
		{a.Mkdir(ctx, "dir", 0o755), fs.ErrExist},
		{a.Mkdir(ctx, "/", 0o755), fs.ErrExist},
		{a.MkdirAll(ctx, "file/sub", 0o755), syscall.ENOTDIR},
		{second(a.Stat(ctx, "file/")), syscall.ENOTDIR},
		{second(a.ReadDir(ctx, "file")), syscall.ENOTDIR},
		{second(a.Create(ctx, "dir")), syscall.EISDIR},
		{second(a.ReadFile(ctx, "dir")), syscall.EISDIR},
		{a.Remove(ctx, "dir"), syscall.ENOTEMPTY},
		{a.RemoveAll(ctx, "/"), syscall.EINVAL},
		{second(a.Stat(ctx, "loop")), syscall.ELOOP},
		{second(a.Stat(ctx, strings.Repeat("n", 256))), syscall.ENAMETOOLONG},
		{second(a.Create(ctx, "a\x00b")), syscall.EINVAL},
		{a.Truncate(ctx, "file", -1), syscall.EINVAL},
		{a.Truncate(ctx, "file", 1<<61), syscall.EFBIG},
		{second(a.Create(ctx, "new", client.WithLayout(client.Layout{Replication: -1}))), syscall.EINVAL},
		{second(a.Create(ctx, "new", client.WithLayout(client.Layout{BlockSize: 4096}))), syscall.EINVAL},
		{second(readOnly.WriteString("x")), syscall.EBADF},
		{second(readOnly.WithContext(cancelled).Read(make([]byte, 1))), context.Canceled},
		{second(closed.Read(make([]byte, 1))), fs.ErrClosed},
		{closed.Close(), fs.ErrClosed},
	} {
		require.ErrorIs(t, c.got, c.want, "case %d", i)
		require.IsType(t, &fs.PathError{}, c.got, "case %d", i)
	}
	require.ErrorIs(t, a.Symlink(ctx, "a\x00b", "link"), syscall.EINVAL)
	err := a.Rename(ctx, "dir", "dir/sub/in")
	require.ErrorIs(t, err, syscall.EINVAL)
	require.IsType(t, &os.LinkError{}, err)
}

func paths(t *testing.T, a, b *client.Client) {
	ctx := t.Context()
	require.NoError(t, a.MkdirAll(ctx, "x/y/", 0o755))
	require.NoError(t, a.Symlink(ctx, "/x/y", "absolute"))
	require.NoError(t, a.Symlink(ctx, "../target", "x/y/dangling"))
	require.NoError(t, a.WriteFile(ctx, "absolute/dangling", []byte("made"), 0o644))
	require.NoError(t, a.Link(ctx, "x/target", "hard"))
	require.NoError(t, a.Rename(ctx, "hard", "x/y/moved"))
	for _, name := range []string{"x/target", "//x/./target", "absolute/../target", "../../x/target", "absolute/moved"} {
		requireContents(t, b, name, []byte("made"))
	}
	require.Equal(t, "/x/y", must(b.Readlink(ctx, "absolute")))
	require.Equal(t, fs.ModeSymlink, must(b.Lstat(ctx, "absolute")).Mode().Type())
	require.EqualValues(t, 2, must(b.Stat(ctx, "x/target")).Sys().(*client.Attr).Nlink)
}

func readingAndWriting(t *testing.T, a, b *client.Client) {
	ctx, want := t.Context(), noise(2, 3*mib+17)
	var progress []int64
	w := must(a.Create(ctx, "f", client.WithProgress(func(n int64) { progress = append(progress, n) })))
	r := must(b.Open(ctx, "f"))
	require.Equal(t, len(want), must(w.Write(want)))
	require.Equal(t, []int64{mib, 2 * mib, 3 * mib, 3*mib + 17}, progress)
	require.True(t, string(want) == string(must(io.ReadAll(r))), "a write is visible before any flush")

	must(w.WriteAt([]byte("middle"), mib-3))
	copy(want[mib-3:], "middle")
	require.NoError(t, w.Truncate(mib+100))
	require.NoError(t, w.Truncate(2*mib))
	want = append(want[:mib+100], make([]byte, mib-100)...)
	require.NoError(t, w.Flush())
	require.EqualValues(t, mib+100, must(r.Seek(0, client.SeekHole)))
	tail := must(b.Append(ctx, "f"))
	must(tail.WriteString("end"))
	require.NoError(t, tail.Sync())
	require.EqualValues(t, 2*mib, must(w.Seek(mib+100, client.SeekData)))
	require.EqualValues(t, 2*mib+3, must(w.Seek(0, io.SeekEnd)))
	requireContents(t, a, "f", append(want, "end"...))

	require.NoError(t, a.WriteFile(ctx, "f", want[:2000], 0o644))
	require.NoError(t, a.Remove(ctx, "f"))
	must(r.Seek(0, io.SeekStart))
	require.NoError(t, iotest.TestReader(r, want[:2000]))
}

func layout(t *testing.T, a, b *client.Client) {
	ctx, data := t.Context(), noise(3, 5*mib)
	require.NoError(t, a.Mkdir(ctx, "single", 0o755))
	require.NoError(t, a.SetLayout(ctx, "single", client.Layout{Replication: 1}))
	require.NoError(t, a.WriteFile(ctx, "single/inherits", data[:10], 0o644))
	require.NoError(t, a.WriteFile(ctx, "two", data, 0o644, client.WithLayout(client.Layout{Replication: 2, BlockSize: 2 * mib})))
	require.NoError(t, a.WriteFile(ctx, "small1", data[:10], 0o644))
	require.NoError(t, a.WriteFile(ctx, "small2", data[:10], 0o644))
	locate := func(name string) []client.BlockLocation { return must(must(b.Open(ctx, name)).BlockLocations()) }

	require.Len(t, locate("single/inherits")[0].Addresses, 1)
	require.Len(t, locate("small1")[0].Addresses, 3)
	require.Equal(t, locate("small1")[0].Block, locate("small2")[0].Block, "small files share a block")
	var lengths []int64
	for _, location := range locate("two") {
		require.Len(t, location.Addresses, 2)
		lengths = append(lengths, location.Length)
	}
	require.Equal(t, []int64{2 * mib, 2 * mib, mib}, lengths)
	requireContents(t, b, "two", data)
}

func attributes(t *testing.T, a, b *client.Client) {
	ctx, then := t.Context(), time.Date(2003, 4, 5, 6, 7, 8, 123456789, time.UTC)
	require.NoError(t, a.WriteFile(ctx, "f", nil, 0o666))
	require.Equal(t, fs.FileMode(0o644), must(b.Stat(ctx, "f")).Mode())
	require.Empty(t, must(b.ListXattrs(ctx, "f")))

	require.NoError(t, a.Chown(ctx, "f", 7, -1))
	require.NoError(t, a.Chmod(ctx, "f", fs.ModeSetuid|0o751))
	require.NoError(t, a.Chtimes(ctx, "f", time.Time{}, then))
	require.NoError(t, a.SetXattr(ctx, "f", "user.k", []byte("v")))
	info := must(b.Stat(ctx, "f"))
	require.Equal(t, fs.ModeSetuid|0o751, info.Mode())
	require.True(t, then.Equal(info.ModTime()))
	require.EqualValues(t, 7, info.Sys().(*client.Attr).UID)
	require.Equal(t, "v", string(must(b.GetXattr(ctx, "f", "user.k"))))

	require.NoError(t, a.RemoveXattr(ctx, "f", "user.k"))
	_, err := b.GetXattr(ctx, "f", "user.k")
	require.ErrorIs(t, err, syscall.ENODATA)
}

func removingTrees(t *testing.T, a, b *client.Client) {
	ctx := t.Context()
	require.NoError(t, a.MkdirAll(ctx, "tree/wide", 0o755))
	require.NoError(t, a.MkdirAll(ctx, "kept/inside", 0o755))
	require.NoError(t, a.Symlink(ctx, "/kept", "tree/link"))
	const files = 1100 // more than a page
	for i := range files {
		require.NoError(t, a.WriteFile(ctx, fmt.Sprint("tree/wide/", i), nil, 0o644))
	}
	require.Len(t, must(b.ReadDir(ctx, "tree/wide")), files)
	require.NoError(t, b.RemoveAll(ctx, "tree"))
	require.NoError(t, b.RemoveAll(ctx, "tree/gone"))
	require.Len(t, must(a.ReadDir(ctx, "/")), 1)
	require.Len(t, must(a.ReadDir(ctx, "kept")), 1)
}

func locks(t *testing.T, a, b *client.Client) {
	ctx := t.Context()
	first, second := must(a.Create(ctx, "f")), must(b.Open(ctx, "f"))
	require.NoError(t, first.Lock(client.Shared))
	require.True(t, must(second.TryLock(client.Shared)))
	require.False(t, must(first.TryLock(client.Exclusive)))
	require.NoError(t, second.Unlock())
	require.NoError(t, first.Lock(client.Exclusive))

	brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, second.WithContext(brief).Lock(client.Shared), context.DeadlineExceeded)
	granted := make(chan error)
	go func() { granted <- second.Lock(client.Exclusive) }()
	require.NoError(t, first.Close())
	require.NoError(t, <-granted)
}

func tinyCommits(t *testing.T, a, b *client.Client) {
	const lines = 300
	f := must(a.Create(t.Context(), "log"))
	var want []byte
	for i := range lines {
		line := fmt.Appendf(nil, "line %d\n", i)
		want = append(want, line...)
		must(f.Write(line))
		require.NoError(t, f.Flush())
	}
	require.Less(t, len(must(f.BlockLocations())), lines/4, "the tail is rewritten as one extent")
	requireContents(t, b, "log", want)
}

func TestPermissions(t *testing.T) {
	c, ctx := cluster.Start(t, cluster.Config{}), t.Context()
	owner := connect(t, c, client.Config{User: &client.User{UID: 1, GID: 1, Groups: []uint32{5}}})
	require.NoError(t, owner.Mkdir(ctx, "private", 0o700))
	require.NoError(t, owner.Mkdir(ctx, "public", 0o755))
	for _, name := range []string{"private/f", "public/f", "sticky"} {
		require.NoError(t, owner.WriteFile(ctx, name, []byte("x"), 0o640))
	}
	require.NoError(t, owner.Chown(ctx, "public/f", -1, 5))
	require.ErrorIs(t, owner.Chown(ctx, "public/f", 2, -1), fs.ErrPermission)
	requireContents(t, connect(t, c, client.Config{User: &client.User{UID: 3, GID: 3, Groups: []uint32{5}}}), "public/f", []byte("x"))

	other := connect(t, c, client.Config{User: &client.User{UID: 2, GID: 2}})
	second := func(_ any, err error) error { return err }
	for range 2 { // first the master decides, then the cache
		for i, err := range []error{
			second(other.Stat(ctx, "private/f")), second(other.ReadDir(ctx, "private")),
			second(other.Open(ctx, "public/f")), second(other.Create(ctx, "public/new")),
			second(other.OpenFile(ctx, "public/f", os.O_RDONLY|os.O_TRUNC, 0)),
			other.Truncate(ctx, "public/f", 0), other.Chmod(ctx, "public/f", 0o666), other.Remove(ctx, "public/f"),
			other.Remove(ctx, "sticky"), other.Rename(ctx, "sticky", "mine"), other.Link(ctx, "public/f", "mine"),
			other.SetXattr(ctx, "public/f", "user.k", nil),
		} {
			require.ErrorIs(t, err, fs.ErrPermission, "case %d", i)
		}
	}
}

func TestCloseStoresOpenFilesAndLeavesNoGoroutines(t *testing.T) {
	c, ctx := cluster.Start(t, cluster.Config{}), t.Context()
	before := goleak.IgnoreCurrent()
	writer, data := connect(t, c, client.Config{Memory: 8 * mib}), noise(4, 30*mib)
	must(must(writer.Create(ctx, "f")).Write(data))
	require.NoError(t, writer.Close(ctx))
	reader := connect(t, c, client.Config{Memory: 8 * mib})
	require.True(t, string(data) == string(must(io.ReadAll(must(reader.Open(ctx, "f"))))))
	require.NoError(t, reader.Close(ctx))
	goleak.VerifyNone(t, before)
}
