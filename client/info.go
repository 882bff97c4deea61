package client

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"syscall"
	"time"

	"github.com/dfs/dfs/client/vfs"
)

// Attr is what the Sys method of a FileInfo points to: inode number, owner, link
// count, replication and more.
type Attr = vfs.Attr

var (
	fileTypes = map[uint32]fs.FileMode{
		syscall.S_IFDIR: fs.ModeDir, syscall.S_IFLNK: fs.ModeSymlink, syscall.S_IFIFO: fs.ModeNamedPipe,
		syscall.S_IFSOCK: fs.ModeSocket, syscall.S_IFBLK: fs.ModeDevice, syscall.S_IFCHR: fs.ModeDevice | fs.ModeCharDevice,
	}
	specialBits = [...]struct {
		unix uint32
		mode fs.FileMode
	}{{syscall.S_ISUID, fs.ModeSetuid}, {syscall.S_ISGID, fs.ModeSetgid}, {syscall.S_ISVTX, fs.ModeSticky}}
)

func unixMode(mode fs.FileMode) uint32 {
	bits := uint32(mode.Perm())
	for _, special := range specialBits {
		if mode&special.mode != 0 {
			bits |= special.unix
		}
	}
	return bits
}

type fileInfo struct {
	name string
	attr Attr
}

func (i *fileInfo) Name() string       { return i.name }
func (i *fileInfo) Size() int64        { return int64(i.attr.Size) }
func (i *fileInfo) ModTime() time.Time { return time.Unix(0, i.attr.Mtime) }
func (i *fileInfo) IsDir() bool        { return i.attr.IsDir() }
func (i *fileInfo) Sys() any           { return &i.attr }
func (i *fileInfo) Mode() fs.FileMode  { return FileMode(i.attr.Mode) }

// FileMode converts the mode of an Attr, or of stat(2).
func FileMode(bits uint32) fs.FileMode {
	mode := fileTypes[bits&syscall.S_IFMT] | fs.FileMode(bits).Perm()
	for _, special := range specialBits {
		if bits&special.unix != 0 {
			mode |= special.mode
		}
	}
	return mode
}

func (c *Client) info(ctx context.Context, op, name string, ino uint64) (fs.FileInfo, error) {
	attr, err := c.fs.GetAttr(ctx, ino)
	if errors.Is(err, syscall.ESTALE) { // removed since it was listed
		err = syscall.ENOENT
	}
	if err != nil {
		return nil, pathError(op, name, err)
	}
	return &fileInfo{path.Base(name), attr}, nil
}

// Stat describes a file, following symbolic links.
func (c *Client) Stat(ctx context.Context, name string) (fs.FileInfo, error) {
	return c.stat(ctx, "stat", name, toTarget)
}

// Lstat describes a file, or a symbolic link itself.
func (c *Client) Lstat(ctx context.Context, name string) (fs.FileInfo, error) {
	return c.stat(ctx, "lstat", name, toName)
}

// Access checks permissions as access(2) does, for the bits unix.R_OK, W_OK and X_OK.
func (c *Client) Access(ctx context.Context, name string, want uint32) error {
	found, err := c.find(ctx, name, toTarget)
	if err == nil {
		var f *vfs.File
		if f, err = c.fs.Open(ctx, c.caller, found.Ino, vfs.OpenOptions{Access: want}); err == nil {
			f.Release()
		}
	}
	return pathError("access", name, err)
}

func (c *Client) stat(ctx context.Context, op, name string, last lastStep) (fs.FileInfo, error) {
	found, err := c.find(ctx, name, last)
	if err != nil {
		return nil, pathError(op, name, err)
	}
	return c.info(ctx, op, name, found.Ino)
}
