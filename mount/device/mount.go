package device

import (
	"errors"
	"fmt"
	"os"

	"github.com/moby/sys/mountinfo"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"
)

const (
	subtype = "dfs"
	// Type is the filesystem type in /proc/mounts and /etc/fstab.
	Type = "fuse." + subtype
)

// Config describes a mount. The kernel always checks permissions itself.
type Config struct {
	Source     string  // What /proc/mounts shows as the device.
	Dir        string  // The mount point.
	Flags      uintptr // MS_ flags of mount(2).
	AllowOther bool    // Let in other users than the one who mounts.
	Log        logrus.FieldLogger
}

// Mount attaches a new filesystem, in place of a dead one of ours if need be.
// Calls on it wait until Serve runs.
func Mount(config Config) (*Conn, error) {
	dir, err := Prepare(config.Dir)
	if err != nil {
		return nil, err
	}
	config.Dir = dir
	fd, err := currentMounter().attach(config)
	if err != nil {
		return nil, fmt.Errorf("mount on %q: %w", dir, err)
	}
	conn, err := newConn(fd, dir, config.Log)
	if err != nil {
		unix.Close(fd)
		return nil, errors.Join(fmt.Errorf("mount on %q: %w", dir, err), currentMounter().detach(dir))
	}
	return conn, nil
}

// Unmount takes the mount out of the directory tree, unless it is gone or
// covered. Serve returns once the last file on it is closed.
func (c *Conn) Unmount() error {
	if dev, err := deviceAt(c.dir); err != nil || dev != c.dev {
		return nil
	}
	// The kernel reuses device numbers, but not while the connection lives.
	if !c.isConnected() {
		return removeDead(c.dir)
	}
	if err := currentMounter().detach(c.dir); err != nil {
		return fmt.Errorf("unmount %q: %w", c.dir, err)
	}
	return nil
}

func (c *Conn) isConnected() bool {
	c.fdMu.RLock()
	defer c.fdMu.RUnlock()
	if c.closed {
		return false
	}
	device := []unix.PollFd{{Fd: int32(c.fd)}}
	_, _ = unix.Poll(device, 0)
	return device[0].Revents&unix.POLLERR == 0
}

// Remount replaces the flags of the mount on dir. It needs root.
func Remount(dir string, flags uintptr) error {
	dir, err := resolve(dir)
	if err != nil {
		return err
	}
	if ours, err := isOurs(dir); err != nil {
		return err
	} else if !ours {
		return fmt.Errorf("%q is not a dfs mount", dir)
	}
	if err := unix.Mount("", dir, "", flags|unix.MS_REMOUNT, ""); err != nil {
		return fmt.Errorf("remount %q: %w", dir, err)
	}
	return nil
}

// Prepare checks that dir can take a mount, and removes the mounts that killed
// daemons left on it. It returns the absolute path without symbolic links.
func Prepare(dir string) (string, error) {
	dir, err := resolve(dir)
	if err != nil {
		return "", err
	}
	if err := removeDead(dir); err != nil {
		return "", err
	}
	if ours, err := isOurs(dir); err != nil {
		return "", err
	} else if ours {
		return "", fmt.Errorf("dfs is already mounted on %q", dir)
	}
	return dir, nil
}

// resolve does not stat dir, which would fail on a dead mount and set off an automount.
func resolve(dir string) (string, error) {
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", fmt.Errorf("mount point %q: %w", dir, err)
	}
	defer unix.Close(fd)
	var stat unix.Statx_t
	err = unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE, &stat)
	if err == nil && stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return "", fmt.Errorf("mount point %q: %w", dir, unix.ENOTDIR)
	}
	return os.Readlink(fmt.Sprintf("/proc/self/fd/%d", fd))
}

func removeDead(dir string) error {
	for {
		if ours, err := isOurs(dir); err != nil || !ours {
			return err
		}
		// Unlike stat, statfs is never answered from the kernel's cache.
		if err := unix.Statfs(dir, new(unix.Statfs_t)); err != unix.ENOTCONN && err != unix.ECONNABORTED {
			return nil
		}
		if err := currentMounter().detach(dir); err != nil {
			return fmt.Errorf("remove the dead mount on %q: %w", dir, err)
		}
	}
}

// isOurs reports whether the topmost mount on dir is a dfs.
func isOurs(dir string) (bool, error) {
	dev, err := deviceAt(dir)
	if err != nil {
		return false, err
	}
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return m.Mountpoint != dir || m.FSType != Type || unix.Mkdev(uint32(m.Major), uint32(m.Minor)) != dev, false
	})
	return len(mounts) > 0, err
}

// deviceAt asks for no attributes, so that no daemon has to answer.
func deviceAt(dir string) (uint64, error) {
	var stat unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, dir, unix.AT_STATX_DONT_SYNC|unix.AT_NO_AUTOMOUNT, 0, &stat); err != nil {
		return 0, fmt.Errorf("mount point %q: %w", dir, err)
	}
	return unix.Mkdev(stat.Dev_major, stat.Dev_minor), nil
}
