package client

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

// vacancy resolves a path that is about to be made.
func (c *Client) vacancy(ctx context.Context, name string, directory bool) (place, error) {
	p, err := c.walk(ctx, name, toParent)
	switch {
	case err != nil:
	case p.attr.Ino != 0:
		err = syscall.EEXIST
	case p.slash && !directory:
		err = syscall.ENOENT
	}
	return p, err
}

func (c *Client) make(ctx context.Context, name string, req *pb.Create) error {
	p, err := c.vacancy(ctx, name, req.Mode&syscall.S_IFMT == syscall.S_IFDIR)
	if err == nil {
		req.Dir, req.Name, req.Umask = p.dir, []byte(p.name), c.umask
		_, err = c.fs.Make(ctx, c.caller, req)
	}
	return err
}

// Mkdir makes a directory.
func (c *Client) Mkdir(ctx context.Context, name string, perm fs.FileMode) error {
	mode := syscall.S_IFDIR | unixMode(perm)&^(syscall.S_ISUID|syscall.S_ISGID)
	return pathError("mkdir", name, c.make(ctx, name, &pb.Create{Mode: mode}))
}

// MkdirAll makes a directory and its missing parents, unless it exists.
func (c *Client) MkdirAll(ctx context.Context, name string, perm fs.FileMode) error {
	found, err := c.find(ctx, name, toTarget)
	switch {
	case err == nil && found.IsDir():
		return nil
	case err == nil:
		return pathError("mkdir", name, syscall.ENOTDIR)
	case !errors.Is(err, fs.ErrNotExist):
		return pathError("mkdir", name, err)
	}
	if slash := strings.LastIndexByte(strings.TrimRight(name, "/"), '/'); slash > 0 {
		if err := c.MkdirAll(ctx, name[:slash], perm); err != nil {
			return err
		}
	}
	if err = c.Mkdir(ctx, name, perm); errors.Is(err, fs.ErrExist) {
		if found, _ := c.find(ctx, name, toTarget); found.IsDir() {
			return nil // somebody else was quicker
		}
	}
	return err
}

// Symlink makes newname a symbolic link to oldname.
func (c *Client) Symlink(ctx context.Context, oldname, newname string) error {
	if len(oldname) > posix.MaxTarget {
		return linkError("symlink", oldname, newname, syscall.ENAMETOOLONG)
	}
	return linkError("symlink", oldname, newname, c.make(ctx, newname, &pb.Create{Mode: syscall.S_IFLNK, Target: []byte(oldname)}))
}

// Mknod makes a FIFO, socket or device node, with the mode and device number of mknod(2).
func (c *Client) Mknod(ctx context.Context, name string, mode, device uint32) error {
	return pathError("mknod", name, c.make(ctx, name, &pb.Create{Mode: mode, Rdev: device}))
}

// Readlink returns where a symbolic link points.
func (c *Client) Readlink(ctx context.Context, name string) (string, error) {
	found, err := c.find(ctx, name, toName)
	if err == nil && found.Type() != syscall.S_IFLNK {
		err = syscall.EINVAL
	}
	return string(found.Target), pathError("readlink", name, err)
}

// Link makes newname a hard link to oldname.
func (c *Client) Link(ctx context.Context, oldname, newname string) error {
	found, oldErr := c.find(ctx, oldname, toName)
	p, err := c.vacancy(ctx, newname, false)
	if err = cmp.Or(oldErr, err); err == nil {
		_, err = c.fs.Link(ctx, c.caller, &pb.Link{Ino: found.Ino, Dir: p.dir, Name: []byte(p.name)})
	}
	return linkError("link", oldname, newname, err)
}

// Rename moves a file or directory, atomically and in place of what is at newname.
func (c *Client) Rename(ctx context.Context, oldname, newname string) error {
	return c.rename(ctx, oldname, newname, 0)
}

// RenameNoReplace is like Rename, but fails with fs.ErrExist if newname exists.
func (c *Client) RenameNoReplace(ctx context.Context, oldname, newname string) error {
	return c.rename(ctx, oldname, newname, unix.RENAME_NOREPLACE)
}

func (c *Client) rename(ctx context.Context, oldname, newname string, flags uint32) error {
	from, oldErr := c.walk(ctx, oldname, toParent)
	to, err := c.walk(ctx, newname, toParent)
	if err = cmp.Or(oldErr, err); err == nil && to.slash {
		_, err = c.find(ctx, oldname+"/", toName)
	}
	if err == nil {
		_, err = c.fs.Rename(ctx, c.caller, &pb.Rename{
			FromDir: from.dir, FromName: []byte(from.name), ToDir: to.dir, ToName: []byte(to.name), Flags: flags,
		})
	}
	return linkError("rename", oldname, newname, err)
}

// Remove removes a file or an empty directory.
func (c *Client) Remove(ctx context.Context, name string) error {
	p, err := c.walk(ctx, name, toParent)
	if err == nil {
		err = c.remove(ctx, p.dir, p.name)
	}
	return pathError("remove", name, err)
}

func (c *Client) remove(ctx context.Context, dir uint64, name string) error {
	known, _ := c.fs.Cached(dir, name)
	err := c.fs.Remove(ctx, c.caller, &pb.Remove{Dir: dir, Name: []byte(name), Directory: known.IsDir()})
	if errors.Is(err, syscall.EISDIR) || errors.Is(err, syscall.ENOTDIR) {
		err = c.fs.Remove(ctx, c.caller, &pb.Remove{Dir: dir, Name: []byte(name), Directory: !known.IsDir()})
	}
	return err
}

// RemoveAll removes a path and everything below it, without following symbolic
// links. It removes what it can, and returns the first error. A missing path is none.
func (c *Client) RemoveAll(ctx context.Context, name string) error {
	p, err := c.walk(ctx, name, toParent)
	if err == nil {
		return c.removeAll(ctx, p.dir, p.name, name)
	}
	return removeError(name, err)
}

func removeError(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESTALE) {
		return nil
	}
	return pathError("removeall", path, err)
}

func (c *Client) removeAll(ctx context.Context, dir uint64, name, path string) (first error) {
	if err := c.remove(ctx, dir, name); !errors.Is(err, syscall.ENOTEMPTY) {
		return removeError(path, err)
	}
	found, err := c.fs.Lookup(ctx, c.caller, dir, name)
	list := lister{dir: found.Ino}
	for err == nil && !list.end {
		err = list.fetch(ctx, c)
		for _, e := range list.page {
			if first = cmp.Or(first, c.removeAll(ctx, found.Ino, e.Name, path+"/"+e.Name)); ctx.Err() != nil {
				return removeError(path, ctx.Err())
			}
		}
	}
	if err == nil && first == nil {
		err = c.remove(ctx, dir, name)
	}
	return cmp.Or(first, removeError(path, err))
}
