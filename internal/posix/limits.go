// Package posix holds the rules for modes, owners and ACLs. The master enforces
// them, and a client applies the same ones to the inodes that it holds a lease on.
package posix

import (
	"bytes"
	"math"
	"syscall"
	"time"

	"github.com/dfs/dfs/proto/pb"
)

// RootIno is the inode number of the root directory.
const RootIno = 1

// The limits of the filesystem.
const (
	MaxName       = 255
	MaxTarget     = 4095
	MaxLinks      = 65000
	MaxFileSize   = 1 << 60
	MaxXattrValue = 64 << 10
	// MaxXattrs bounds the names and values of one inode together.
	MaxXattrs = 256 << 10
	MaxACL    = 4096

	MaxReplication     = 16
	DefaultReplication = 3
	MinBlockSize       = 1 << 20
	MaxBlockSize       = 1 << 30
	DefaultBlockSize   = 64 << 20
)

// DirSize is the size that a directory shows, as a small one does on a local disk.
const DirSize = 4096

// CheckName refuses what cannot be an entry of a directory.
func CheckName(name []byte) error {
	switch {
	case len(name) > MaxName:
		return syscall.ENAMETOOLONG
	case len(name) == 0:
		return syscall.ENOENT
	case string(name) == "." || string(name) == ".." || bytes.ContainsAny(name, "/\x00"):
		return syscall.EINVAL
	}
	return nil
}

// CheckRange refuses a range that ends beyond the largest file.
func CheckRange(offset, length uint64) error {
	if offset > MaxFileSize || length > MaxFileSize-offset {
		return syscall.EFBIG
	}
	return nil
}

// Nanos clamps a time to the years that an inode can hold: 1678 to 2262.
func Nanos(t time.Time) int64 {
	const limit = math.MaxInt64/int64(time.Second) - 1
	return min(max(t.Unix(), -limit), limit)*int64(time.Second) + int64(t.Nanosecond())
}

// Type returns the S_IFMT bits of the mode.
func Type(n *pb.Inode) uint32 { return n.Mode & syscall.S_IFMT }

// IsDir reports whether n is a directory.
func IsDir(n *pb.Inode) bool { return Type(n) == syscall.S_IFDIR }

// IsRegular reports whether n is a regular file.
func IsRegular(n *pb.Inode) bool { return Type(n) == syscall.S_IFREG }

// CheckRegular refuses an inode that has no bytes.
func CheckRegular(n *pb.Inode) error {
	switch {
	case IsDir(n):
		return syscall.EISDIR
	case !IsRegular(n):
		return syscall.EINVAL
	}
	return nil
}
