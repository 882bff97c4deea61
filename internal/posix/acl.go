package posix

import (
	"encoding/binary"
	"iter"
	"slices"
	"syscall"

	"github.com/dfs/dfs/proto/pb"
)

// The extended attributes that hold ACLs.
const (
	AccessACL  = "system.posix_acl_access"
	DefaultACL = "system.posix_acl_default"
)

// acl is Linux's format: a 32-bit version, then entries, all little-endian.
type acl []byte

// aclEntry is a 16-bit tag, 16 bits of permissions and a 32-bit id.
type aclEntry []byte

const (
	aclVersion    = 2
	aclHeaderSize = 4
	aclEntrySize  = 8
)

// The tags, in the order that entries must have.
const (
	tagOwner = 1 << iota
	tagUser
	tagOwningGroup
	tagGroup
	tagMask
	tagOther
)

func (e aclEntry) tag() uint16  { return binary.LittleEndian.Uint16(e) }
func (e aclEntry) perm() uint32 { return uint32(binary.LittleEndian.Uint16(e[2:])) }
func (e aclEntry) id() uint32   { return binary.LittleEndian.Uint32(e[4:]) }

func (a acl) entries() iter.Seq[aclEntry] {
	return slices.Chunk(aclEntry(a[aclHeaderSize:]), aclEntrySize)
}

func (a acl) find(tag uint16) aclEntry {
	for e := range a.entries() {
		if e.tag() == tag {
			return e
		}
	}
	return nil
}

func (a acl) valid() bool {
	if len(a)%aclEntrySize != aclHeaderSize || binary.LittleEndian.Uint32(a) != aclVersion {
		return false
	}
	const named, required = tagUser | tagGroup, tagOwner | tagOwningGroup | tagOther
	var seen, last uint16
	for e := range a.entries() {
		tag := e.tag()
		known := tag != 0 && tag <= tagOther && tag&(tag-1) == 0
		if !known || e.perm() > 7 || tag < last || tag == last && tag&named == 0 {
			return false
		}
		seen, last = seen|tag, tag
	}
	return seen&required == required && (seen&named == 0 || seen&tagMask != 0)
}

// classes returns the entries that mirror a mode's other, group and owner bits.
func (a acl) classes() [3]aclEntry {
	group := a.find(tagMask)
	if group == nil {
		group = a.find(tagOwningGroup)
	}
	return [3]aclEntry{a.find(tagOther), group, a.find(tagOwner)}
}

func (a acl) mode() (mode uint32) {
	for i, e := range a.classes() {
		mode |= e.perm() << (3 * i)
	}
	return mode
}

// withMode returns a copy that agrees with mode, or nil if the mode says it all.
func (a acl) withMode(mode uint32) acl {
	if len(a) == 0 || a.find(tagMask) == nil {
		return nil
	}
	a = slices.Clone(a)
	for i, e := range a.classes() {
		binary.LittleEndian.PutUint16(e[2:], uint16(mode>>(3*i)&7))
	}
	return a
}

// grants decides for a caller who is not the owner.
func (a acl) grants(c *pb.Caller, gid, want uint32) bool {
	mask := a.classes()[1].perm()
	member := false
	for e := range a.entries() {
		switch tag := e.tag(); {
		case tag == tagUser && e.id() == c.GetUid():
			return e.perm()&mask&want == want
		case tag == tagOwningGroup && inGroup(c, gid), tag == tagGroup && inGroup(c, e.id()):
			if e.perm()&mask&want == want {
				return true
			}
			member = true
		case tag == tagOther:
			return !member && e.perm()&want == want
		}
	}
	return false
}

// SetACL stores one of the two ACLs of n, or removes it if value has no entries.
func SetACL(c *pb.Caller, n *pb.Inode, name string, value []byte, clearSetGID bool) error {
	a := acl(value)
	switch {
	case Type(n) == syscall.S_IFLNK:
		return syscall.EOPNOTSUPP
	case len(a) > MaxACL:
		return syscall.E2BIG
	case len(a) <= aclHeaderSize:
		a = nil
	case !a.valid():
		return syscall.EINVAL
	}
	switch {
	case name == DefaultACL && a != nil && !IsDir(n):
		return syscall.EACCES
	case name == DefaultACL:
		n.DefaultAcl = a
	case a == nil:
		n.AccessAcl = nil
	default:
		n.Mode = n.Mode&^0o777 | a.mode()
		n.AccessAcl = a.withMode(n.Mode)
		if clearSetGID || !Privileged(c) && !inGroup(c, n.Gid) {
			n.Mode &^= syscall.S_ISGID
		}
	}
	return nil
}
