package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

// An Option modifies the opening of a file.
type Option func(*openFile)

// WithLayout sets the replication and block size of a file that is created.
func WithLayout(layout Layout) Option { return func(f *openFile) { f.layout = layout } }

// WithProgress has report called with the bytes read and written so far, at least
// once per MiB, on the goroutine that reads or writes.
func WithProgress(report func(bytes int64)) Option {
	return func(f *openFile) { f.progress = report }
}

// Open opens a file or directory for reading. The file's methods use ctx too.
func (c *Client) Open(ctx context.Context, name string, options ...Option) (*File, error) {
	return c.OpenFile(ctx, name, os.O_RDONLY, 0, options...)
}

// Create creates or empties a file, and opens it for reading and writing.
func (c *Client) Create(ctx context.Context, name string, options ...Option) (*File, error) {
	return c.OpenFile(ctx, name, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o666, options...)
}

// Append opens an existing file for writing at its end. Each Write of up to 1 MiB
// lands whole, however many clients append.
func (c *Client) Append(ctx context.Context, name string, options ...Option) (*File, error) {
	return c.OpenFile(ctx, name, os.O_WRONLY|os.O_APPEND, 0, options...)
}

// OpenFile takes the flags of os.OpenFile. With unix.O_PATH it opens a file of any
// type, needs no permission, and gives access only to the attributes.
func (c *Client) OpenFile(ctx context.Context, name string, flag int, perm fs.FileMode, options ...Option) (*File, error) {
	f := c.newFile(name, flag, options)
	if err := f.open(ctx, perm); err != nil {
		return nil, pathError("open", name, err)
	}
	f.list.dir = f.file.Ino()
	return &File{f, ctx}, nil
}

func (c *Client) newFile(name string, flag int, options []Option) *openFile {
	f := &openFile{client: c, name: name, flag: flag, access: posix.OpenAccess(uint32(flag)), lockOwner: c.opened.Add(1)}
	if flag&unix.O_PATH != 0 {
		f.flag, f.access = flag&(unix.O_PATH|unix.O_NOFOLLOW|unix.O_DIRECTORY), 0
	}
	for _, option := range options {
		option(f)
	}
	return f
}

func (f *openFile) creation(dir uint64, name string, perm fs.FileMode) *pb.Create {
	return &pb.Create{
		Dir: dir, Name: []byte(name), Mode: unixMode(perm), Umask: f.client.umask, OrExisting: f.flag&os.O_EXCL == 0,
		Replication: layoutField(int64(f.layout.Replication)), BlockSize: layoutField(f.layout.BlockSize),
	}
}

func (f *openFile) open(ctx context.Context, perm fs.FileMode) error {
	c, create := f.client, f.flag&os.O_CREATE != 0
	exclusive := create && f.flag&os.O_EXCL != 0
	last := toTarget
	if exclusive {
		last = toParent
	} else if f.flag&syscall.O_NOFOLLOW != 0 {
		last = toName
	}
	p, err := c.walk(ctx, f.name, last)
	switch {
	case err != nil:
		return err
	case p.attr.Ino != 0 && exclusive:
		return syscall.EEXIST
	case p.attr.Ino != 0:
		return f.openExisting(ctx, &p.attr)
	case !create:
		return syscall.ENOENT
	case p.slash:
		return syscall.EISDIR
	}
	f.file, p.attr, err = c.fs.Create(ctx, c.caller, f.creation(p.dir, p.name, perm), f.access)
	switch {
	case err != nil || f.file != nil:
		return err
	case p.attr.Type() == syscall.S_IFLNK: // made since the walk
		return f.open(ctx, perm)
	}
	return f.openExisting(ctx, &p.attr)
}

func (f *openFile) openExisting(ctx context.Context, found *vfs.Attr) (err error) {
	options := vfs.OpenOptions{Access: f.access, Truncate: f.flag&os.O_TRUNC != 0, ClearSetID: !posix.Privileged(f.client.caller)}
	if options.Truncate {
		options.Access |= posix.Write
	}
	switch f.directory = found.IsDir(); {
	case f.directory && (options.Access&posix.Write != 0 || f.flag&os.O_CREATE != 0):
		return syscall.EISDIR
	case !f.directory && f.flag&syscall.O_DIRECTORY != 0:
		return syscall.ENOTDIR
	case f.flag&unix.O_PATH != 0:
	case found.Type() == syscall.S_IFLNK:
		return syscall.ELOOP
	case !f.directory && found.Type() != syscall.S_IFREG:
		return syscall.ENXIO // pipes and devices exist only on a mount
	}
	f.file, err = f.client.fs.Open(ctx, f.client.caller, found.Ino, options)
	return err
}

// ReadFile returns the contents of a file.
func (c *Client) ReadFile(ctx context.Context, name string) ([]byte, error) {
	f, err := c.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	const mostAtOnce = 1 << 30
	data := make([]byte, 0, min(info.Size(), mostAtOnce)+1)
	for {
		n, err := f.ReadAt(data[len(data):cap(data)], int64(len(data)))
		if data = data[:len(data)+n]; errors.Is(err, io.EOF) {
			return data, nil
		} else if err != nil {
			return data, err
		}
		data = slices.Grow(data, len(data))
	}
}

// WriteFile creates or empties a file, and writes data to it.
func (c *Client) WriteFile(ctx context.Context, name string, data []byte, perm fs.FileMode, options ...Option) error {
	f, err := c.OpenFile(ctx, name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, perm, options...)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return cmp.Or(err, f.Close())
}
