package client

import (
	"bytes"
	"context"
	"io/fs"
	"math"
	"syscall"
	"time"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

func (c *Client) setAttr(ctx context.Context, op, name string, last lastStep, req *pb.SetAttr) error {
	found, err := c.find(ctx, name, last)
	if err == nil {
		req.Ino = found.Ino
		_, err = c.fs.SetAttr(ctx, c.caller, req)
	}
	return pathError(op, name, err)
}

// Chmod sets the permissions, and the set-id and sticky bits.
func (c *Client) Chmod(ctx context.Context, name string, mode fs.FileMode) error {
	return c.setAttr(ctx, "chmod", name, toTarget, &pb.SetAttr{Change: &pb.AttrChange{Mode: new(unixMode(mode))}})
}

// Chown sets the owner and group. A value of -1 leaves one as it is.
func (c *Client) Chown(ctx context.Context, name string, uid, gid int) error {
	return c.setAttr(ctx, "chown", name, toTarget, ownerChange(uid, gid))
}

// Lchown is like Chown, but does not follow a symbolic link.
func (c *Client) Lchown(ctx context.Context, name string, uid, gid int) error {
	return c.setAttr(ctx, "lchown", name, toName, ownerChange(uid, gid))
}

func ownerChange(uid, gid int) *pb.SetAttr {
	change := new(pb.AttrChange)
	if uid != -1 {
		change.Uid = new(uint32(uid))
	}
	if gid != -1 {
		change.Gid = new(uint32(gid))
	}
	return &pb.SetAttr{Change: change}
}

// Chtimes sets the access and modification times. A zero time leaves one as it is.
func (c *Client) Chtimes(ctx context.Context, name string, atime, mtime time.Time) error {
	return c.setAttr(ctx, "chtimes", name, toTarget, timesChange(atime, mtime))
}

// Truncate changes the size of a file.
func (c *Client) Truncate(ctx context.Context, name string, size int64) error {
	if size < 0 {
		return pathError("truncate", name, syscall.EINVAL)
	}
	return c.setAttr(ctx, "truncate", name, toTarget, c.resize(size))
}

func (c *Client) resize(size int64) *pb.SetAttr {
	return &pb.SetAttr{Size: new(uint64(size)), Change: &pb.AttrChange{ClearSetId: !posix.Privileged(c.caller)}}
}

// Layout says how a file is stored. A zero field stands for the directory's value.
type Layout struct {
	// Replication is the number of copies, from 1 to 16.
	Replication int
	// BlockSize is the most bytes in one block, from 1 MiB to 1 GiB.
	BlockSize int64
}

// layoutField leaves it to the master to refuse a value that is out of range.
func layoutField(value int64) uint32 { return uint32(min(uint64(value), math.MaxUint32)) }

// SetLayout changes how bytes that are written from now on are stored: in a file,
// or in the files and directories that are made in a directory.
func (c *Client) SetLayout(ctx context.Context, name string, layout Layout) error {
	change := new(pb.AttrChange)
	if layout.Replication != 0 {
		change.Replication = new(layoutField(int64(layout.Replication)))
	}
	if layout.BlockSize != 0 {
		change.BlockSize = new(layoutField(layout.BlockSize))
	}
	return c.setAttr(ctx, "setlayout", name, toTarget, &pb.SetAttr{Change: change})
}

// GetXattr returns the value of an extended attribute, or syscall.ENODATA.
func (c *Client) GetXattr(ctx context.Context, name, attr string) (value []byte, err error) {
	found, err := c.find(ctx, name, toTarget)
	if err == nil {
		value, err = c.fs.GetXattr(ctx, c.caller, found.Ino, attr)
	}
	return bytes.Clone(value), pathError("getxattr", name, err)
}

// ListXattrs returns the names of the extended attributes.
func (c *Client) ListXattrs(ctx context.Context, name string) (attrs []string, err error) {
	found, err := c.find(ctx, name, toTarget)
	if err == nil {
		attrs, err = c.fs.ListXattrs(ctx, c.caller, found.Ino)
	}
	return attrs, pathError("listxattr", name, err)
}

// SetXattr creates or replaces an extended attribute.
func (c *Client) SetXattr(ctx context.Context, name, attr string, value []byte) error {
	return c.setXattr(ctx, "setxattr", name, &pb.SetXattr{Name: []byte(attr), Value: bytes.Clone(value)})
}

// RemoveXattr removes an extended attribute.
func (c *Client) RemoveXattr(ctx context.Context, name, attr string) error {
	return c.setXattr(ctx, "removexattr", name, &pb.SetXattr{Name: []byte(attr), Remove: true})
}

func (c *Client) setXattr(ctx context.Context, op, name string, req *pb.SetXattr) error {
	found, err := c.find(ctx, name, toTarget)
	if err == nil {
		err = c.changeXattr(ctx, found.Ino, req)
	}
	return pathError(op, name, err)
}

func (c *Client) changeXattr(ctx context.Context, ino uint64, req *pb.SetXattr) error {
	switch req.Ino = ino; {
	case len(req.Value) > posix.MaxXattrValue:
		return syscall.E2BIG
	case len(req.Name) > posix.MaxName:
		return syscall.ERANGE
	}
	return c.fs.SetXattr(ctx, c.caller, req)
}
