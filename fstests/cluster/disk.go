package cluster

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// FS_IOC_SHUTDOWN, and its flag to write nothing more, not even the journal.
const (
	shutdown = 0x8004587d
	noFlush  = 2
)

// Disk is a loop-mounted ext4 image with the data of some servers. It needs root.
type Disk struct {
	Dir     string
	Servers []*Process

	cluster *Cluster
	failed  bool
}

// NewDisk moves the data directories of servers that have never run to a new image.
func (c *Cluster) NewDisk(name string, servers ...*Process) *Disk {
	c.t.Helper()
	d := &Disk{Dir: c.Mkdir(name), Servers: servers, cluster: c}
	c.Shell(`truncate -s 4G "$1.img" && mkfs.ext4 -q -E lazy_journal_init "$1.img"`, d.Dir)
	d.mount()
	for _, p := range servers {
		dir := filepath.Join(d.Dir, p.Name)
		p.Args[slices.Index(p.Args, p.DataDir)], p.DataDir = dir, dir
	}
	return d
}

func (d *Disk) mount() { d.cluster.Shell(`mount -o loop,noinit_itable "$1.img" "$1"`, d.Dir) }

func (d *Disk) control(call func(fd int) error) {
	if d.failed {
		return
	}
	root, err := os.Open(d.Dir)
	require.NoError(d.cluster.t, err)
	defer root.Close()
	require.NoError(d.cluster.t, call(int(root.Fd())))
}

// Sync writes back what the kernel holds, as it does by itself in time.
func (d *Disk) Sync() { d.control(unix.Syncfs) }

// Fail drops all that is not synced, and makes every later call on the disk fail.
func (d *Disk) Fail() {
	d.control(func(fd int) error { return unix.IoctlSetPointerInt(fd, shutdown, noFlush) })
	d.failed = true
}

// CutPower ends the disks' servers, and drops all that they have not synced.
// Killing them does not test that, since the kernel keeps what they wrote.
func CutPower(disks ...*Disk) {
	var servers []*Process
	for _, d := range disks {
		servers = append(servers, d.Servers...)
	}
	servers = slices.DeleteFunc(servers, func(p *Process) bool { return !p.Running() })
	for _, p := range servers {
		p.signal(unix.SIGSTOP) // Or it would live to see its disk fail.
	}
	for _, p := range servers {
		p.Freeze()
	}
	for _, d := range disks {
		d.Fail()
	}
	for _, p := range servers {
		p.Kill()
	}
}

// Restore kills the servers of a failed disk and mounts it again. It leaves a sound one alone.
func (d *Disk) Restore() {
	if !d.failed {
		return
	}
	for _, p := range d.Servers {
		p.Kill()
	}
	// A process that another test is forking can hold our files for a moment.
	d.cluster.Await("the disk is unmounted", func() bool { return unix.Unmount(d.Dir, 0) == nil })
	d.mount()
	d.failed = false
}
