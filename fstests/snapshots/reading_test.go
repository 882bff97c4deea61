package snapshots_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/internal/trust"
)

func blocksOf(t *testing.T, c *client.Client, name string) []client.BlockLocation {
	f, err := c.Open(t.Context(), name)
	require.NoError(t, err)
	defer f.Close()
	list, err := f.BlockLocations()
	require.NoError(t, err)
	for i := range list {
		list[i].Addresses = nil // their order varies
	}
	return list
}

func TestReading(t *testing.T) {
	probe.NeedRoot(t)
	t.Parallel()
	p := probe.StartPair(t)
	live, old := probe.Dir(p.A.Path("tree")), probe.Dir(p.B.Path(".snapshots", "s", "tree"))
	before := probe.Shell(t, live, old, describe+`mkdir $A $A/../other; echo other > $A/../other/file; cd $A`+sample+`describe .`)
	succeed(t, p.Cluster, "snapshot", "create", "s")
	probe.Shell(t, live, old, `cd $A`+ruin+`mv ../other/file arrived`)

	t.Run("it is as it was", func(t *testing.T) {
		require.Equal(t, before, probe.Shell(t, live, old, describe+`describe $B`))
		require.Equal(t, []string{"other", "tree"}, probe.Names(t, p.B.Dir))
		require.NoDirExists(t, live.Path(".snapshots"))
		require.NoDirExists(t, old.Path("..", ".snapshots"))
		succeed(t, p.Cluster, "fsck", "--deep")
		succeed(t, p.Cluster, "fsck", "--deep", "/.snapshots")
	})
	t.Run("programs copy and compare it", func(t *testing.T) {
		for _, copier := range []string{
			`cp -a $B $A/../copy`, `rsync -aHAX $B/ $A/../copy`,
			`mkdir $A/../copy; tar -C $B --format=posix --acls --xattrs -c . | tar -C $A/../copy --acls --xattrs -xp`,
		} {
			require.Equal(t, before, probe.Shell(t, live, old, describe+copier+`; describe $A/../copy; rm -rf $A/../copy`), copier)
		}
		require.Contains(t, probe.Shell(t, live, old, `diff -q $B/d/file $B/../../../tree/d/file || true`), "differ")
	})
	t.Run("the file commands read it", func(t *testing.T) {
		require.Equal(t, "one\n", succeed(t, p.Cluster, "cat", "/.snapshots/s/tree/d/file"))
		require.Equal(t, "s\n", succeed(t, p.Cluster, "ls", "/.snapshots"))
		succeed(t, p.Cluster, "cp", "-rp", "/.snapshots/s/tree/d", "/other/d")
		require.Equal(t, "one\n", string(probe.Get(t, p.A.Path("other", "d", "link"))))
		refuse(t, p.Cluster, "read-only", "rm", "-r", "/.snapshots/s/tree/d")
	})
	t.Run("a copy shares its blocks", func(t *testing.T) {
		from, to := probe.Open(t, old.Path("big"), os.O_RDONLY), probe.Open(t, p.B.Path("other", "clone"), os.O_RDWR|os.O_CREATE)
		n, err := unix.CopyFileRange(probe.Fd(from), nil, probe.Fd(to), nil, 1<<30, 0)
		require.NoError(t, err)
		require.Equal(t, 3_000_000, n)
		c := connect(t, p.Cluster, probe.Root)
		require.Equal(t, blocksOf(t, c, "/.snapshots/s/tree/big"), blocksOf(t, c, "/other/clone"))
	})
	t.Run("nothing changes it", func(t *testing.T) {
		file, beside := old.Path("d", "file"), p.B.Path("other", "clone")
		for what, err := range map[string]error{
			"write": probe.Root.Open(file, os.O_WRONLY), "create": probe.Root.Open(old.Path("new"), os.O_CREATE),
			"open to truncate": probe.Root.Open(file, os.O_TRUNC), "truncate": os.Truncate(file, 0), "chmod": os.Chmod(file, 0),
			"unlink": unix.Unlink(file), "rmdir": unix.Rmdir(old.Path("empty")), "mkdir": os.Mkdir(p.B.Path(".snapshots", "new"), 0o777),
			"setxattr": unix.Setxattr(file, "user.x", nil, 0), "link": os.Link(beside, old.Path("new")),
			"rename out": os.Rename(file, beside), "rename in": os.Rename(beside, file),
		} {
			require.ErrorIs(t, err, syscall.EROFS, what)
		}
		require.ErrorIs(t, os.Link(file, p.B.Path("link")), syscall.EXDEV)
		require.ErrorIs(t, connect(t, p.Cluster, probe.Root).Mkdir(t.Context(), "/.snapshots", 0o777), fs.ErrExist)
		require.ErrorIs(t, unix.Rename(p.B.Path("other"), p.B.Path(".snapshots")), syscall.EEXIST)
		require.NoError(t, unix.Flock(probe.Fd(probe.Open(t, file, os.O_RDONLY)), unix.LOCK_EX))
	})
	t.Run("the old permissions apply", func(t *testing.T) {
		require.NoError(t, probe.Bob.Open(live.Path("private"), os.O_RDONLY))
		require.ErrorIs(t, probe.Bob.Open(old.Path("private"), os.O_RDONLY), fs.ErrPermission)
		_, err := connect(t, p.Cluster, probe.Bob).ReadFile(t.Context(), "/.snapshots/s/tree/private")
		require.ErrorIs(t, err, fs.ErrPermission)
		data, err := connect(t, p.Cluster, probe.Alice).ReadFile(t.Context(), "/.snapshots/s/tree/private")
		require.NoError(t, err)
		require.Equal(t, "secret\n", string(data))
	})
	t.Run("a subtree sees only itself", func(t *testing.T) {
		_, key := p.Credential(trust.Credential{Name: "tree", Root: probe.Stat(t, string(live)).Ino})
		for _, dir := range []string{p.MountSubtree("/tree").Dir, p.Mount("key=" + key).Dir} {
			require.Equal(t, before, probe.Shell(t, live, probe.Dir(dir), describe+`describe $B/.snapshots/s`))
		}
		require.Empty(t, probe.Names(t, p.MountSubtree("/tree/extra").Path(".snapshots")))
		require.Equal(t, "one\n", string(probe.Get(t, p.MountSubtree("/.snapshots/s/tree").Path("d", "file"))))
	})
	t.Run("every client follows at once", func(t *testing.T) {
		for _, text := range []string{"first", "second"} {
			path := p.B.Path(".snapshots", "again", "note")
			require.NoFileExists(t, path)
			require.Equal(t, []string{"s"}, probe.Names(t, p.B.Path(".snapshots")))
			probe.Put(t, p.A.Path("note"), text)
			succeed(t, p.Cluster, "snapshot", "create", "again")
			require.Equal(t, []string{"again", "s"}, probe.Names(t, p.B.Path(".snapshots")))
			file, dir := probe.Open(t, path, os.O_RDONLY), probe.Open(t, filepath.Dir(path), os.O_RDONLY)
			require.Equal(t, text, string(probe.ReadAt(t, file, 100, 0)))
			require.NoError(t, unix.Flock(probe.Fd(file), unix.LOCK_EX))

			succeed(t, p.Cluster, "snapshot", "delete", "again")
			_, err := file.ReadAt(make([]byte, 1), 0)
			require.ErrorIs(t, err, syscall.ESTALE)
			_, err = dir.ReadDir(0)
			require.ErrorIs(t, err, syscall.ESTALE)
			require.NoError(t, unix.Flock(probe.Fd(file), unix.LOCK_UN))
			require.NoError(t, file.Close())
		}
	})
	t.Run("bad requests name their cause", func(t *testing.T) {
		refuse(t, p.Cluster, "already a snapshot", "snapshot", "create", "s")
		for _, name := range []string{"", "..", "a/b", "a\nb"} {
			refuse(t, p.Cluster, "cannot be the name", "snapshot", "create", name)
		}
		refuse(t, p.Cluster, "not UTF-8", "snapshot", "create", "\xff")
		refuse(t, p.Cluster, "no snapshot", "snapshot", "delete", "missing")
		refuse(t, p.Cluster, "no snapshot", "snapshot", "restore", "missing", "/tree")
		refuse(t, p.Cluster, "no such file", "snapshot", "restore", "s", "/tree/extra")
		refuse(t, p.Cluster, "whole number of seconds", "snapshot", "schedule", "set", "x", "--every", "10ms", "--keep", "1")
		refuse(t, p.Cluster, "the limit is", "snapshot", "schedule", "set", "x", "--every", "1h", "--keep", "1000")
		refuse(t, p.Cluster, "no schedule", "snapshot", "schedule", "clear", "x")
		require.Equal(t, []string{"s"}, listed(t, p.Cluster))
	})
}
