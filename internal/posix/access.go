package posix

import (
	"slices"
	"strings"
	"syscall"

	"github.com/dfs/dfs/proto/pb"
)

// The kinds of access, as in a mode.
const (
	Execute = 1 << iota
	Write
	Read
)

// OpenAccess returns the access that the flags of open(2) ask for.
func OpenAccess(flags uint32) uint32 {
	switch flags & syscall.O_ACCMODE {
	case syscall.O_RDONLY:
		return Read
	case syscall.O_WRONLY:
		return Write
	}
	return Read | Write
}

// Privileged reports whether c is exempt from the rules for owners and set-id bits.
func Privileged(c *pb.Caller) bool { return c.GetChecked() || c.GetUid() == 0 }

func owns(c *pb.Caller, n *pb.Inode) bool { return Privileged(c) || c.GetUid() == n.Uid }

func inGroup(c *pb.Caller, gid uint32) bool {
	return c.GetGid() == gid || slices.Contains(c.GetGroups(), gid)
}

// Access checks that c has all the wanted kinds of access to n.
func Access(c *pb.Caller, n *pb.Inode, want uint32) error {
	var granted bool
	switch {
	case c.GetChecked():
		granted = true
	case c.GetUid() == 0:
		granted = want&Execute == 0 || IsDir(n) || n.Mode&0o111 != 0
	case c.GetUid() == n.Uid:
		granted = n.Mode>>6&want == want
	case len(n.AccessAcl) > 0:
		granted = acl(n.AccessAcl).grants(c, n.Gid, want)
	case inGroup(c, n.Gid):
		granted = n.Mode>>3&want == want
	default:
		granted = n.Mode&want == want
	}
	if !granted {
		return syscall.EACCES
	}
	return nil
}

// MayRemove checks that c may take the name of n out of dir.
func MayRemove(c *pb.Caller, dir, n *pb.Inode) error {
	if err := Access(c, dir, Write|Execute); err != nil {
		return err
	}
	if dir.Mode&syscall.S_ISVTX != 0 && !owns(c, dir) && !owns(c, n) {
		return syscall.EPERM
	}
	return nil
}

// MayLink checks that c may give n another name, as Linux's protected_hardlinks does.
func MayLink(c *pb.Caller, n *pb.Inode) error {
	harmless := IsRegular(n) && WithoutSetID(n.Mode) == n.Mode && Access(c, n, Read|Write) == nil
	if IsDir(n) || !owns(c, n) && !harmless {
		return syscall.EPERM
	}
	return nil
}

// MayUseXattr checks that c may Read or Write the extended attribute of n.
func MayUseXattr(c *pb.Caller, n *pb.Inode, name string, want uint32) error {
	space, rest, _ := strings.Cut(name, ".")
	var allowed bool
	switch {
	case len(name) == 0 || len(name) > MaxName:
		return syscall.ERANGE
	case name == AccessACL || name == DefaultACL:
		allowed = want == Read || owns(c, n)
	case space != "user" && space != "trusted" && space != "security":
		return syscall.EOPNOTSUPP
	case rest == "" || strings.Contains(name, "\x00"):
		return syscall.EINVAL
	case space == "security":
		allowed = want == Read || Privileged(c)
	case space == "trusted":
		allowed = Privileged(c)
	case !IsRegular(n) && !IsDir(n):
		allowed = false
	case want == Write && IsDir(n) && n.Mode&syscall.S_ISVTX != 0 && !owns(c, n):
		allowed = false
	default:
		return Access(c, n, want)
	}
	switch {
	case allowed:
		return nil
	case want == Read:
		return syscall.ENODATA
	}
	return syscall.EPERM
}
