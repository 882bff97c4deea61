package semantics_test

import (
	"encoding/binary"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/internal/posix"
)

var attributeSteps = []func(*call){
	(*call).stat, (*call).stat, (*call).stat, (*call).stat, (*call).access, (*call).chmod, (*call).chown,
	(*call).utimens, (*call).utimens, (*call).truncate, (*call).setXattr, (*call).removeXattr, (*call).getXattrs,
	(*call).getXattrs, (*call).setACL,
}

// target is a path, or an open file by its link in /proc, which may have no name left.
func (c *call) target() (name string, path func(side) string) {
	if len(c.files) > 0 && c.IntN(3) == 0 {
		f := c.file()
		return f.name, func(s side) string { return procPath(s.fd(f)) }
	}
	name = c.path()
	return name, func(s side) string { return s.Path(name) }
}

func procPath(fd int) string { return fmt.Sprint("/proc/self/fd/", fd) }

func (c *call) stat() {
	name, path := c.target()
	c.both("stat "+name, func(s side) (any, error) {
		var stat unix.Stat_t
		err := unix.Stat(path(s), &stat)
		return attributesOf(&stat), err
	})
}

func (c *call) access() {
	path, want := c.path(), c.Uint32N(8)
	c.try(fmt.Sprint("access ", path, " ", want), func(s side) error {
		return unix.Faccessat2(unix.AT_FDCWD, s.Path(path), want, unix.AT_EACCESS)
	})
}

func (c *call) chmod() {
	name, path := c.target()
	mode := c.mode()
	c.try(fmt.Sprintf("chmod %s %o", name, mode), func(s side) error { return unix.Chmod(path(s), mode) })
}

func (c *call) chown() {
	name, path := c.target()
	uid, gid := pick(c, -1, 0, probe.Alice.UID, probe.Bob.UID), pick(c, -1, probe.Team, probe.Alice.GID, probe.Bob.GID)
	c.try(fmt.Sprint("chown ", name, " ", uid, gid), func(s side) error { return unix.Chown(path(s), uid, gid) })
}

func (c *call) utimens() {
	name, path := c.target()
	past := unix.NsecToTimespec(c.Int64N(2*backdatedBefore*1e9) - backdatedBefore*1e9)
	now, omit := unix.Timespec{Nsec: unix.UTIME_NOW}, unix.Timespec{Nsec: unix.UTIME_OMIT}
	times := pick(c, []unix.Timespec{past, past}, []unix.Timespec{omit, past}, []unix.Timespec{past, omit}, []unix.Timespec{now, now})
	c.try(fmt.Sprint("utimens ", name, times), func(s side) error { return unix.UtimesNano(path(s), times) })
}

func (c *call) truncate() {
	name, path := c.target()
	size := c.offset()
	c.try(fmt.Sprint("truncate ", name, " ", size), func(s side) error { return unix.Truncate(path(s), size) })
}

func (c *call) xattrName() string {
	return pick(c, "user.a", "user.a", "user.b", "trusted.a", "user.", "unknown.a", posix.AccessACL, posix.DefaultACL)
}

func (c *call) setXattr() {
	name, path := c.target()
	key, value := pick(c, "user.a", "user.b", "trusted.a"), probe.Noise(byte(c.Uint32()), pick(c, 0, 1, 20))
	flags := pick(c, 0, 0, unix.XATTR_CREATE, unix.XATTR_REPLACE)
	c.try(fmt.Sprint("setxattr ", name, " ", key, " ", flags), func(s side) error { return unix.Setxattr(path(s), key, value, flags) })
}

func (c *call) removeXattr() {
	name, path := c.target()
	key := c.xattrName()
	c.try("removexattr "+name+" "+key, func(s side) error { return unix.Removexattr(path(s), key) })
}

func (c *call) getXattrs() {
	path, key, room := c.path(), c.xattrName(), pick(c, 0, 1, 100)
	c.both(fmt.Sprint("getxattr ", path, " ", key, " ", room), func(s side) (any, error) {
		return unix.Lgetxattr(s.Path(path), key, make([]byte, room))
	})
	c.both("listxattr "+path, func(s side) (any, error) {
		all, err := xattrsOf(s.Path(path))
		return fmt.Sprintf("%q", all), err
	})
}

// The tags of an ACL's entries.
const (
	aclOwner = 1 << iota
	aclUser
	aclOwningGroup
	aclGroup
	aclMask
	aclOther
)

type aclEntry struct {
	Tag, Permissions uint16
	ID               uint32
}

func encodeACL(entries []aclEntry) []byte {
	value, _ := binary.Append([]byte{2, 0, 0, 0}, binary.LittleEndian, entries) // Their size is fixed.
	return value
}

func (c *call) setACL() {
	name, path := c.target()
	entry := func(tag uint16, id int) aclEntry { return aclEntry{tag, pick[uint16](c, 0, 4, 5, 6, 7, 7), uint32(id)} }
	entries := []aclEntry{entry(aclOwner, -1), entry(aclOwningGroup, -1), entry(aclOther, -1)}
	if c.IntN(4) > 0 {
		entries = []aclEntry{
			entries[0], entry(aclUser, probe.Bob.UID), entries[1], entry(aclGroup, probe.Team), entry(aclMask, -1), entries[2],
		}
	}
	entries[len(entries)-2].Permissions |= 1 // The mode's group execute; see mode.
	if os.Geteuid() != 0 {
		entries[0].Permissions = 7
	}
	key := pick(c, posix.AccessACL, posix.DefaultACL)
	c.try(fmt.Sprint("setxattr ", name, " ", key, entries), func(s side) error { return unix.Setxattr(path(s), key, encodeACL(entries), 0) })
}
