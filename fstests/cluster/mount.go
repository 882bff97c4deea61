package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Mount is a mount daemon in the foreground.
type Mount struct {
	*Process
	Dir string
}

// Mount mounts the whole filesystem on a new directory.
func (c *Cluster) Mount(options ...string) *Mount {
	c.t.Helper()
	return c.MountSubtree("/", options...)
}

// MountSubtree mounts one directory of the filesystem.
func (c *Cluster) MountSubtree(path string, options ...string) *Mount {
	c.t.Helper()
	m := c.NewMount(path, options...)
	m.Start()
	return m
}

// NewMount prepares a mount and its directory, but does not start it.
func (c *Cluster) NewMount(path string, options ...string) *Mount {
	c.t.Helper()
	name := fmt.Sprint("mount", len(c.Mounts))
	dir, http := c.Mkdir(name), c.FreeAddr()
	m := &Mount{Dir: dir, Process: c.NewProcess(name,
		"mount", "--foreground", "--verbose", "--http", http, "-o", strings.Join(options, ","), c.MasterList()+":"+path, dir)}
	m.HTTP = http
	c.Mounts = append(c.Mounts, m)
	return m
}

// Mkdir makes a local directory in c.Dir.
func (c *Cluster) Mkdir(name string) string {
	c.t.Helper()
	dir := filepath.Join(c.Dir, name)
	require.NoError(c.t, os.Mkdir(dir, 0o755))
	return dir
}

// Path joins names to the mount point.
func (m *Mount) Path(names ...string) string { return filepath.Join(m.Dir, filepath.Join(names...)) }

// Start returns once the mount serves. After Kill it replaces the dead mount.
func (m *Mount) Start() {
	m.cluster.t.Helper()
	const announcement = " mounted on "
	before := strings.Count(m.Log(), announcement)
	m.Process.Start()
	m.cluster.Await(m.Name+" serves", func() bool { return strings.Count(m.Log(), announcement) > before })
}

// Restart kills the daemon and mounts again, with cold caches.
func (m *Mount) Restart() {
	m.cluster.t.Helper()
	m.Kill()
	m.Start()
}

// Unmount unmounts from outside, and demands that the daemon then exits cleanly.
func (m *Mount) Unmount() {
	t := m.cluster.t
	t.Helper()
	m.ExpectExit()
	require.NoError(t, detach(m.Dir))
	require.Zero(t, m.Wait(), "exit code of %s", m.Name)
}

// detach is lazy, since a process that another test is forking can hold our files for a moment.
func detach(dir string) error {
	if os.Geteuid() == 0 {
		return unix.Unmount(dir, unix.MNT_DETACH)
	}
	return exec.Command("fusermount3", "-uz", dir).Run()
}

// MountsUnder lists the mounts on dir and below it, the oldest first.
func (c *Cluster) MountsUnder(dir string) []*mountinfo.Info {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
	assert.NoError(c.t, err)
	return mounts
}

func (c *Cluster) unmountAll() bool {
	for _, m := range slices.Backward(c.MountsUnder(c.Dir)) {
		_ = detach(m.Mountpoint) // The check below tells.
	}
	return assert.Empty(c.t, c.MountsUnder(c.Dir))
}
