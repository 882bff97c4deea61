package snapshots_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/probe"
)

func TestRestoring(t *testing.T) {
	probe.NeedRoot(t)
	t.Parallel()
	p := probe.StartPair(t)
	root := connect(t, p.Cluster, probe.Root)
	// freeze makes a snapshot, and returns the directory's path in dfs and the snapshot's name.
	freeze := func(t *testing.T, a probe.Dir) (path, name string) {
		name = filepath.Base(string(a))
		succeed(t, p.Cluster, "snapshot", "create", name)
		return "/" + name, name
	}

	p.Check("a changed tree", func(t *testing.T, a, b probe.Dir) {
		before := probe.Shell(t, a, b, describe+`cd $A`+sample+`echo same > same; describe .`)
		path, name := freeze(t, a)
		dir, same := probe.Stat(t, a.Path("d")).Ino, probe.Stat(t, a.Path("same")).Ino
		probe.Shell(t, a, b, `cd $A`+ruin)
		written := root.Stats().Stats
		result, err := root.Restore(t.Context(), name, path)
		require.NoError(t, err)
		require.Equal(t, written, root.Stats().Stats, "no bytes are read or written")
		require.Equal(t, before, probe.Shell(t, a, b, describe+`describe $B`))
		require.Equal(t, dir, probe.Stat(t, b.Path("d")).Ino)
		require.Equal(t, same, probe.Stat(t, b.Path("same")).Ino)

		aside := probe.Dir(p.B.Path(result.Aside))
		require.Equal(t, "big d d/file d/link d/moved empty extra extra/deep extra/deep/file scattered sparse ",
			probe.Shell(t, aside, b, `find $A -mindepth 1 -printf '%P\n' | sort | tr '\n' ' '`))
		require.Equal(t, "two\n", string(probe.Get(t, aside.Path("d", "file"))))
		require.Regexp(t, `^0 restored, \d+ kept\n$`, succeed(t, p.Cluster, "snapshot", "restore", name, path))
	})
	p.Check("a deleted tree outlives its snapshot", func(t *testing.T, a, b probe.Dir) {
		before := probe.Shell(t, a, b, describe+`mkdir -m 750 -p $A/x/y; cd $A/x/y`+sample+`describe ..`)
		path, name := freeze(t, a)
		require.NoError(t, os.RemoveAll(a.Path("x")))
		require.NotContains(t, succeed(t, p.Cluster, "snapshot", "restore", name, path+"/x/y/"), "moved")
		succeed(t, p.Cluster, "snapshot", "delete", name)
		require.Equal(t, before, probe.Shell(t, a, b, describe+`describe $B/x`))
	})
	p.Check("one file", func(t *testing.T, a, b probe.Dir) {
		file := strings.Repeat("n", 255)
		probe.Put(t, a.Path(file), "old")
		path, name := freeze(t, a)
		for _, text := range []string{"new", "newer"} {
			probe.Put(t, a.Path(file), text)
			_, aside, _ := strings.Cut(succeed(t, p.Cluster, "snapshot", "restore", name, path+"/"+file), "1 moved to ")
			require.Equal(t, "old", string(probe.Get(t, b.Path(file))))
			require.Equal(t, text, string(probe.Get(t, p.B.Path(strings.TrimSpace(aside)))))
		}
	})
	p.Check("no link is followed", func(t *testing.T, a, b probe.Dir) {
		probe.Shell(t, a, b, `cd $A; mkdir dir elsewhere; echo old > dir/file`)
		path, name := freeze(t, a)
		probe.Shell(t, a, b, `cd $A; rm -r dir; ln -s elsewhere dir`)
		_, err := root.Restore(t.Context(), name, path+"/dir/file")
		require.ErrorIs(t, err, syscall.ENOTDIR)
		require.Empty(t, probe.Names(t, b.Path("elsewhere")))
	})
	p.Check("a user restores a home", func(t *testing.T, a, b probe.Dir) {
		probe.Shell(t, a, b, `cd $A; chmod 755 .; mkdir home; cd home; echo old > own; echo x > theirs; echo x > tool
			chown 7001:7001 . own; chmod 600 theirs; chmod 4755 tool`)
		path, name := freeze(t, a)
		probe.Shell(t, a, b, `cd $A/home; echo new > own; rm theirs tool`)
		result, err := connect(t, p.Cluster, probe.Alice).Restore(t.Context(), name, path+"/home")
		require.ErrorIs(t, err, fs.ErrPermission)
		require.ErrorContains(t, err, "/home/theirs")
		require.Equal(t, path+"/home", filepath.Dir(result.Aside))
		require.Equal(t, "old\n", string(probe.Get(t, b.Path("home", "own"))))
		require.EqualValues(t, syscall.S_IFREG|0o755, probe.Stat(t, b.Path("home", "tool")).Mode)
	})
	p.Check("a user undoes a chmod, and refills a read-only directory", func(t *testing.T, a, b probe.Dir) {
		before := probe.Shell(t, a, b, describe+`cd $A; chmod 755 .; mkdir -p home/d/e home/fixed; echo x | tee home/d/e/f > home/fixed/f
			chmod 555 home/fixed; chown -R 7001:7001 home; describe home`)
		path, name := freeze(t, a)
		probe.Shell(t, a, b, `cd $A/home; rm fixed/f; find d -type d -exec chmod 0 {} +`)
		_, err := connect(t, p.Cluster, probe.Alice).Restore(t.Context(), name, path+"/home")
		require.NoError(t, err)
		require.Equal(t, before, probe.Shell(t, a, b, describe+`describe $B/home`))
	})
	p.Check("a quota binds it", func(t *testing.T, a, b probe.Dir) {
		probe.Put(t, a.Path("file"), probe.Noise(0, 1<<20))
		path, name := freeze(t, a)
		probe.Put(t, a.Path("file"), "small")
		succeed(t, p.Cluster, "quota", "set", path, "--bytes", "100K")
		refuse(t, p.Cluster, "quota", "snapshot", "restore", name, path)
		require.Equal(t, "small", string(probe.Get(t, b.Path("file"))))
	})
	p.Check("the root", func(t *testing.T, a, b probe.Dir) {
		_, name := freeze(t, a)
		probe.Put(t, p.A.Path("later"), "later")
		result, err := root.Restore(t.Context(), name, "/")
		require.NoError(t, err)
		require.Equal(t, 1, result.Displaced)
		require.Equal(t, []string{"later"}, probe.Names(t, p.B.Path(result.Aside)))
		succeed(t, p.Cluster, "fsck")
	})
}
