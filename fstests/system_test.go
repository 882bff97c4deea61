package fstests_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
)

// These tests mount over system directories, inside the mount namespace that
// cluster.Main makes. That is why they do not run in parallel.

const asNobody = "setpriv --reuid 65534 --regid 65534 --clear-groups "

func mountOver(t *testing.T, source, target, fstype string, flags uintptr, data string) {
	t.Helper()
	require.NoError(t, unix.Mount(source, target, fstype, flags, data))
	t.Cleanup(func() { _ = unix.Unmount(target, unix.MNT_DETACH) }) // It may be gone already.
}

// install makes a name of our binary appear in a system directory, and keeps
// mount(8) from writing its notes to the real /run.
func install(t *testing.T, c *cluster.Cluster, path string) {
	dir, err := filepath.EvalSymlinks(filepath.Dir(path))
	require.NoError(t, err)
	layer := c.Mkdir("layer")
	require.NoError(t, os.Symlink(cluster.Binary(t), filepath.Join(layer, filepath.Base(path))))
	mountOver(t, "overlay", dir, "overlay", unix.MS_RDONLY, fmt.Sprintf("lowerdir=%s:%s", layer, dir))
	mountOver(t, "tmpfs", "/run", "tmpfs", 0, "")
}

func systemMount(c *cluster.Cluster, args ...string) cluster.Result {
	return c.Run(c.Command("env", append([]string{"-i", "/bin/mount"}, args...)...))
}

func requireSuccess(t *testing.T, result cluster.Result) {
	t.Helper()
	require.Zero(t, result.Code, result.Stderr)
}

func TestSystemMount(t *testing.T) {
	probe.NeedRoot(t)
	c := cluster.Start(t, cluster.Config{})
	install(t, c, "/sbin/mount.fuse.dfs")
	dir, source, options := c.Mkdir("mnt"), c.MasterList()+":/", "key="+c.KeyFile+","+logOption(c)

	requireSuccess(t, systemMount(c, "-f", "-t", "fuse.dfs", source, dir, "-o", options))
	require.Empty(t, c.MountsUnder(dir))

	requireSuccess(t, systemMount(c, "-n", "-s", "-v", "-t", "fuse.dfs", source, dir, "-o", "_netdev,nofail,noauto,nodev,noatime,frob,"+options))
	putFile(t, dir+"/f", []byte("hello"))
	require.Len(t, c.MountsUnder(dir), 1)
	require.Equal(t, "rw,nodev,noatime", c.MountsUnder(dir)[0].Options)
	require.Equal(t, source, c.MountsUnder(dir)[0].Source)

	requireSuccess(t, systemMount(c, "-o", "remount,ro", dir))
	require.ErrorIs(t, os.Remove(dir+"/f"), syscall.EROFS)
	require.Equal(t, "ro,nodev,noatime", c.MountsUnder(dir)[0].Options)
	c.Shell(`umount "$1"`, dir)
	awaitNoDaemon(c)

	requireFailure(t, systemMount(c, "-t", "fuse.dfs", source, dir, "-o", "frob,"+options), 1, `"frob"`)
	c.Masters[0].Kill()
	requireFailure(t, systemMount(c, "-t", "fuse.dfs", source, dir, "-o", "connect_timeout=1,"+options), 32, c.MasterList())
	require.Empty(t, c.MountsUnder(dir))
}

func TestFstab(t *testing.T) {
	probe.NeedRoot(t)
	c := cluster.Start(t, cluster.Config{})
	install(t, c, "/sbin/mount.fuse.dfs")
	dir, fstab := c.Mkdir("mnt"), filepath.Join(c.Dir, "fstab")
	// The first master is down, which must not matter.
	putFile(t, fstab, fmt.Appendf(nil, "%s,%s:/ %s fuse.dfs defaults,_netdev,nofail,x-systemd.automount,key=%s,%s 0 0\n",
		c.FreeAddr(), c.MasterList(), dir, c.KeyFile, logOption(c)))
	for range 2 {
		requireSuccess(t, systemMount(c, "-a", "--fstab", fstab))
		require.Len(t, c.MountsUnder(dir), 1)
	}
	putFile(t, dir+"/f", []byte("hello"))
}

func TestMountThroughTheHelperOfFuse3(t *testing.T) {
	probe.NeedRoot(t)
	c := cluster.Start(t, cluster.Config{})
	install(t, c, "/usr/bin/dfs")
	dir := c.Mkdir("mnt")
	requireSuccess(t, c.Run(c.Command("/sbin/mount.fuse3", c.MasterList()+":/", dir, "-t", "fuse.dfs", "-o", logOption(c))))
	putFile(t, dir+"/f", []byte("hello"))
	require.Len(t, c.MountsUnder(dir), 1)
}

func TestMissingKeyAndMasterAreExplained(t *testing.T) {
	probe.NeedRoot(t)
	c := cluster.Start(t, cluster.Config{})
	dir, etc := c.Mkdir("mnt"), c.Mkdir("etc")
	mountOver(t, etc, "/etc", "", unix.MS_BIND, "")
	bare := func(args ...string) cluster.Result {
		return c.Run(c.Command("env", append([]string{"-i", cluster.Binary(t)}, args...)...))
	}
	requireFailure(t, bare("mount", c.MasterList()+":/", dir), 32, "no cluster key")
	requireFailure(t, bare("status"), 1, "no master address")

	c.Shell(`mkdir etc/dfs; cp key etc/dfs; printf '%s\r\n' "$DFS_MASTER" >etc/dfs/masters`)
	requireSuccess(t, bare("status"))
}

func TestRootsMountIsOpenToAllUnderNormalPermissions(t *testing.T) {
	probe.NeedRoot(t)
	c := cluster.Start(t, cluster.Config{})
	c.Shell(`cd "$1"; echo a >public; echo b >secret; chmod 644 public; chmod 600 secret; mkdir -m 1777 tmp`, c.Mount().Dir)
	require.Equal(t, "a\n65534\n", c.Shell(asNobody+`sh -ec 'cat mount0/public; : >mount0/tmp/f; stat -c %u mount0/tmp/f'`))
	require.Contains(t, c.Shell(`! `+asNobody+`cat mount0/secret 2>&1`), "Permission denied")
	require.Contains(t, c.Shell(`! `+asNobody+`cat "$1/public" 2>&1`, c.Mount("noallow_other").Dir), "Permission denied")
}

// openFuseToAll gives this namespace a /dev/fuse with the mode that most systems use.
func openFuseToAll(t *testing.T, c *cluster.Cluster) {
	var device unix.Stat_t
	require.NoError(t, unix.Stat("/dev/fuse", &device))
	dir := c.Mkdir("dev")
	require.NoError(t, unix.Mount("tmpfs", dir, "tmpfs", 0, ""))
	require.NoError(t, unix.Mknod(dir+"/fuse", unix.S_IFCHR, int(device.Rdev)))
	require.NoError(t, os.Chmod(dir+"/fuse", 0o666))
	mountOver(t, dir+"/fuse", "/dev/fuse", "", unix.MS_BIND, "")
	require.NoError(t, unix.Unmount(dir, unix.MNT_DETACH))
}

func TestOrdinaryUserMounts(t *testing.T) {
	probe.NeedRoot(t)
	c := cluster.Start(t, cluster.Config{})
	openFuseToAll(t, c)
	root := c.Mount()
	c.Shell(`mkdir mnt "$1/home"; touch detached.log; chown 65534 mnt key detached.log "$1/home"`, root.Dir)
	root.Unmount()
	dir := filepath.Join(c.Dir, "mnt")
	mount := func(options string) {
		c.Shell(asNobody+`env PATH= "$1" mount "$2,$DFS_MASTER:/home" "$3" -o "$4"`, cluster.Binary(t), c.FreeAddr(), dir, options+logOption(c))
		require.Len(t, c.MountsUnder(dir), 1)
	}
	signalDaemon := func(signal syscall.Signal) {
		require.NoError(t, syscall.Kill(c.Detached()[0], signal))
		awaitNoDaemon(c)
	}

	mount("")
	c.Shell(asNobody + `sh -c 'echo mine >mnt/f'`)
	signalDaemon(syscall.SIGKILL)

	mount("ro,noatime,noexec,sync,dirsync,")
	require.Equal(t, "ro,nosuid,nodev,noexec,noatime", c.MountsUnder(dir)[0].Options)
	require.Equal(t, "mine\n", c.Shell(asNobody+`cat mnt/f`))
	signalDaemon(syscall.SIGTERM)
	require.Empty(t, c.MountsUnder(dir))

	mount("")
	c.Shell(asNobody + `fusermount3 -u mnt`)
	awaitNoDaemon(c)
}

func TestMountOnTopOfAnotherMount(t *testing.T) {
	probe.NeedRoot(t)
	c := cluster.Start(t, cluster.Config{})
	m := c.NewMount("/")
	mountOver(t, "tmpfs", m.Dir, "tmpfs", 0, "")
	m.Start()
	m.Restart()
	require.Len(t, c.MountsUnder(m.Dir), 2)
	m.Stop()
	require.Len(t, c.MountsUnder(m.Dir), 1)
	require.Equal(t, "tmpfs", c.MountsUnder(m.Dir)[0].FSType)
}

// Off loopback, every connection stays encrypted.
func TestClusterOverTLS(t *testing.T) {
	probe.NeedRoot(t)
	t.Parallel()
	c := cluster.New(t, cluster.Config{})
	putFile(t, c.Dir+"/big", noise(16, 20*mib+1))
	c.Shell(`unshare --net --pid --kill-child --mount-proc bash -euc "$1"`, `
		ip link set lo up
		ip address add 198.18.0.1/32 dev lo
		export DFS_MASTER=198.18.0.1
		dfs master --dir master --listen :7400 &>master.log &
		for n in 1 2 3; do dfs chunkd --dir chunkd$n --listen :741$n &>chunkd$n.log & done
		for m in a b; do mkdir $m; dfs mount :/ $m -o log=$m.log; done
		cp big a
		cmp big b/big`)
}
