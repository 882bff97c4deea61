package semantics_test

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/probe"
)

// A step that is listed twice is twice as likely.
var nameSteps = []func(*call){
	(*call).mkdir, (*call).mkdir, (*call).rmdir, (*call).unlink, (*call).unlink, (*call).mknod, (*call).symlink,
	(*call).readlink, (*call).link, (*call).rename, (*call).rename, (*call).rename, (*call).list, (*call).list,
	(*call).setQuota,
}

// mode never has set-group-id without group execute: when that is cleared depends
// on the version of Linux.
func (c *call) mode() uint32 {
	if os.Geteuid() != 0 { // The owner must be able to compare and remove the trees.
		return pick[uint32](c, 0o777, 0o750, 0o1700, 0o6775)
	}
	return pick[uint32](c, 0o777, 0o777, 0o666, 0o755, 0o640, 0o070, 0o1777, 0o2777, 0o4777, 0o6775)
}

func (c *call) mkdir() {
	path, mode := c.path(), c.mode()
	c.try(fmt.Sprintf("mkdir %s %o", path, mode), func(s side) error { return unix.Mkdir(s.Path(path), mode) })
}

func (c *call) rmdir() {
	path := c.path()
	c.try("rmdir "+path, func(s side) error { return unix.Rmdir(s.Path(path)) })
}

func (c *call) unlink() {
	path := c.path()
	c.try("unlink "+path, func(s side) error { return unix.Unlink(s.Path(path)) })
}

func (c *call) mknod() {
	const experimentalMajor = 60
	path, device := c.path(), int(unix.Mkdev(experimentalMajor, c.Uint32N(1<<20)))
	mode := c.mode() | pick[uint32](c, unix.S_IFREG, unix.S_IFIFO, unix.S_IFSOCK, unix.S_IFCHR, unix.S_IFBLK)
	c.try(fmt.Sprintf("mknod %s %o", path, mode), func(s side) error { return unix.Mknod(s.Path(path), mode, device) })
}

func (c *call) symlink() {
	target, path := c.path(), c.path()
	c.try("symlink "+target+" "+path, func(s side) error { return unix.Symlink(target, s.Path(path)) })
}

func (c *call) readlink() {
	path := c.path()
	c.both("readlink "+path, func(s side) (any, error) { return os.Readlink(s.Path(path)) })
}

func (c *call) link() {
	from, to := c.path(), c.path()
	c.try("link "+from+" "+to, func(s side) error { return unix.Link(s.Path(from), s.Path(to)) })
}

func (c *call) rename() {
	from, to := c.path(), c.path()
	flags := pick[uint](c, 0, 0, 0, 0, unix.RENAME_NOREPLACE, unix.RENAME_EXCHANGE, unix.RENAME_EXCHANGE,
		unix.RENAME_WHITEOUT, unix.RENAME_WHITEOUT|unix.RENAME_NOREPLACE, unix.RENAME_EXCHANGE|unix.RENAME_NOREPLACE)
	c.try(fmt.Sprintf("rename %s %s %#x", from, to, flags), func(s side) error {
		return unix.Renameat2(unix.AT_FDCWD, s.Path(from), unix.AT_FDCWD, s.Path(to), flags)
	})
}

func (c *call) list() {
	path := pick(c, ".", c.path())
	c.both("list "+path, func(s side) (any, error) {
		fd, err := unix.Open(s.Path(path), unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		defer unix.Close(fd)
		return describeEntries(fd)
	})
}

// describeEntries gives each name with its type, and whether stat agrees on its inode.
func describeEntries(fd int) (lines []string, err error) {
	entries, err := probe.ListFrom(fd, 0)
	for _, e := range entries {
		var stat unix.Stat_t
		err := unix.Fstatat(fd, e.Name, &stat, unix.AT_SYMLINK_NOFOLLOW)
		lines = append(lines, fmt.Sprint(e.Name, ":", e.Type, e.Ino == stat.Ino, err))
	}
	slices.Sort(lines)
	return lines, err
}
