package posix

import (
	"cmp"
	"fmt"
	"slices"
	"syscall"

	"github.com/dfs/dfs/proto/pb"
)

const (
	// SetID has the set-user-id and set-group-id bits of a mode.
	SetID = syscall.S_ISUID | syscall.S_ISGID
	// Capabilities is the extended attribute that gives a program privileges.
	Capabilities = "security.capability"
)

// NewInode returns what c's request makes in dir, apart from its number.
func NewInode(c *pb.Caller, dir *pb.Inode, req *pb.Create, now int64) (*pb.Inode, error) {
	n := &pb.Inode{
		Mode: req.Mode & (syscall.S_IFMT | 0o7777), Uid: c.GetUid(), Gid: c.GetGid(),
		Atime: now, Mtime: now, Ctime: now,
		Replication: cmp.Or(req.Replication, dir.Replication),
		BlockSize:   cmp.Or(req.BlockSize, dir.BlockSize),
	}
	if err := cmp.Or(checkLayout(n.Replication, n.BlockSize), setKind(c, n, req)); err != nil {
		return nil, err
	}
	if dir.Mode&syscall.S_ISGID != 0 {
		n.Gid = dir.Gid
		if IsDir(n) {
			n.Mode |= syscall.S_ISGID
		} else if !Privileged(c) && !inGroup(c, n.Gid) && n.Mode&syscall.S_IXGRP != 0 {
			n.Mode &^= syscall.S_ISGID
		}
	}
	switch inherited := acl(dir.DefaultAcl); {
	case Type(n) == syscall.S_IFLNK:
		n.Mode |= 0o777
	case len(inherited) == 0:
		n.Mode &^= req.Umask & 0o777
	default:
		n.Mode &= inherited.mode() | ^uint32(0o777)
		n.AccessAcl = inherited.withMode(n.Mode)
		if IsDir(n) {
			n.DefaultAcl = inherited
		}
	}
	return n, nil
}

func setKind(c *pb.Caller, n *pb.Inode, req *pb.Create) error {
	switch Type(n) {
	case syscall.S_IFREG, syscall.S_IFDIR, syscall.S_IFIFO, syscall.S_IFSOCK:
	case syscall.S_IFCHR, syscall.S_IFBLK:
		if !Privileged(c) {
			return syscall.EPERM
		}
		n.Rdev = req.Rdev
	case syscall.S_IFLNK:
		if len(req.Target) == 0 {
			return syscall.ENOENT
		}
		if len(req.Target) > MaxTarget {
			return syscall.ENAMETOOLONG
		}
		if slices.Contains(req.Target, 0) {
			return syscall.EINVAL
		}
		n.Target, n.Size = req.Target, uint64(len(req.Target))
	default:
		return syscall.EINVAL
	}
	return nil
}

func checkLayout(replication, blockSize uint32) error {
	if replication < 1 || replication > MaxReplication {
		return fmt.Errorf("replication must be from 1 to %d: %w", MaxReplication, syscall.EINVAL)
	}
	if blockSize < MinBlockSize || blockSize > MaxBlockSize {
		return fmt.Errorf("block size must be from 1 MiB to 1 GiB: %w", syscall.EINVAL)
	}
	return nil
}

// WithoutSetID is the mode after a write or a chown.
func WithoutSetID(mode uint32) uint32 {
	if mode&syscall.S_IXGRP != 0 {
		mode &^= syscall.S_ISGID
	}
	return mode &^ syscall.S_ISUID
}

// SetAttr changes n as c asks, or not at all if c may not. It replaces slices
// instead of changing them, so n may be a shallow copy.
func SetAttr(c *pb.Caller, n *pb.Inode, change *pb.AttrChange, now int64) error {
	if change == nil {
		change = &pb.AttrChange{}
	}
	if err := maySetAttr(c, n, change); err != nil {
		return err
	}
	chown := change.Uid != nil || change.Gid != nil
	if (change.ClearSetId || chown) && !IsDir(n) {
		n.Mode = WithoutSetID(n.Mode)
	}
	set(&n.Uid, change.Uid)
	set(&n.Gid, change.Gid)
	set(&n.Atime, change.Atime)
	set(&n.Mtime, change.Mtime)
	set(&n.Replication, change.Replication)
	set(&n.BlockSize, change.BlockSize)
	if change.Mode != nil {
		n.Mode = Type(n) | *change.Mode&0o7777
		if !Privileged(c) && !inGroup(c, n.Gid) {
			n.Mode &^= syscall.S_ISGID
		}
		n.AccessAcl = acl(n.AccessAcl).withMode(n.Mode)
	}
	n.Ctime = now
	return nil
}

func set[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

func maySetAttr(c *pb.Caller, n *pb.Inode, change *pb.AttrChange) error {
	replication, blockSize := n.Replication, n.BlockSize
	set(&replication, change.Replication)
	set(&blockSize, change.BlockSize)
	if err := checkLayout(replication, blockSize); err != nil {
		return err
	}
	if Privileged(c) {
		return nil
	}
	ownerOnly := change.Mode != nil || change.Uid != nil || change.Gid != nil || change.Atime != nil ||
		change.Mtime != nil || change.Replication != nil || change.BlockSize != nil
	if ownerOnly && !owns(c, n) ||
		change.Uid != nil && *change.Uid != n.Uid ||
		change.Gid != nil && *change.Gid != n.Gid && !inGroup(c, *change.Gid) {
		return syscall.EPERM
	}
	return nil
}
