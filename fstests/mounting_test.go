package fstests_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
)

// logOption sends a detached mount's log to where the harness checks it.
func logOption(c *cluster.Cluster) string { return "log=" + c.LogFile("detached") }

func awaitNoDaemon(c *cluster.Cluster) {
	c.Await("the mount daemon has ended", func() bool { return len(c.Detached()) == 0 })
}

func TestEverySpellingMountsAndDetaches(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	putFile(t, c.Mount().Path("f"), []byte("hello"))
	dir := c.Mkdir("a dir")
	for _, command := range []string{
		`dfs mount -o "$2" "$DFS_MASTER:/" "$1"`,
		`dfs-mount :/ "$1" -o "$2"`,
		`mount.fuse.dfs "$DFS_MASTER:/" "$1" -s -n -v -o "rw,frob,$2"`,
		`dfs "$DFS_MASTER:/" "$1" -o "$2"`,
	} {
		// The substitution ends only when the daemon holds neither descriptor 1 nor 7.
		require.Equal(t, "hello", c.Shell(`out=$(`+command+` 7>&1); cat "$1/f"`, dir, logOption(c)))
		require.Len(t, c.Detached(), 1)
		require.Equal(t, "fuse.dfs", c.MountsUnder(dir)[0].FSType)
		c.Shell(`fusermount3 -uz "$1"`, dir)
		awaitNoDaemon(c)
	}
	c.Shell(`mount.fuse.dfs "$DFS_MASTER:/" "$1" -f`, dir)
	require.Empty(t, c.MountsUnder(dir))
}

func TestSubtreeAndReadOnlyMounts(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	whole := c.Mount()
	require.NoError(t, os.MkdirAll(whole.Path("a/b"), 0o755))
	putFile(t, c.MountSubtree("/a/b", "memory=32MiB").Path("f"), []byte("inside"))
	requireFile(t, whole.Path("a/b/f"), []byte("inside"))

	readOnly := c.MountSubtree("/a", "ro")
	requireFile(t, readOnly.Path("b/f"), []byte("inside"))
	require.ErrorIs(t, os.WriteFile(readOnly.Path("b/f"), nil, 0o644), syscall.EROFS)
	require.ErrorIs(t, os.Remove(readOnly.Path("b/f")), syscall.EROFS)
}

func TestMountWaitsForALateMaster(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, cluster.Config{})
	dir := c.Mkdir("mnt")
	mount := c.Command(cluster.Binary(t), "mount", ":/", dir, "-o", logOption(c))
	require.NoError(t, mount.Start())
	time.Sleep(10 * time.Second)
	require.Empty(t, c.MountsUnder(dir))
	c.StartServers()
	require.NoError(t, mount.Wait())
	putFile(t, filepath.Join(dir, "f"), []byte("late"))
}

func TestAbandonedMountCommandLeavesNoDaemon(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, cluster.Config{})
	dir := c.Mkdir("mnt")
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		mount := c.Command(cluster.Binary(t), "mount", ":/", dir, "-o", "connect_timeout=1h,"+logOption(c))
		require.NoError(t, mount.Start())
		c.Await("the daemon has started", func() bool { return len(c.Detached()) == 1 })
		require.NoError(t, mount.Process.Signal(signal))
		require.Error(t, mount.Wait())
		awaitNoDaemon(c)
	}
}

func TestDeadMountIsReplaced(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	m := c.Mount()
	putFile(t, m.Path("f"), []byte("kept"))
	m.Kill()
	require.ErrorIs(t, syscall.Statfs(m.Dir, new(syscall.Statfs_t)), syscall.ENOTCONN)
	m.Start()
	requireFile(t, m.Path("f"), []byte("kept"))
	m.Unmount()
	require.Empty(t, c.MountsUnder(c.Dir))
}

func TestCopyIsWholeOnceUnmounted(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	a, data := c.Mount(), noise(13, 40*mib)
	putFile(t, c.Dir+"/big", data)
	a.ExpectExit()
	c.Shell(`cp big "$1" && fusermount3 -u "$1"`, a.Dir)
	a.Kill()
	requireFile(t, c.Mount().Path("big"), data)
}

func TestStoppingABusyMountWritesBackAndUnmounts(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	m := c.Mount()
	file := c.NewWriter(m.Path("f"))
	defer file.Close()
	file.Write([]byte("unflushed"))
	m.Stop()
	require.Empty(t, c.MountsUnder(c.Dir))
	requireFile(t, c.Mount().Path("f"), []byte("unflushed"))
}
