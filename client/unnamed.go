package client

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"syscall"

	"github.com/dfs/dfs/proto/pb"
)

// CreateUnnamed makes a file that nobody else sees until Publish, and that is gone
// if it is closed before, or if the program dies. It inherits from dir.
func (c *Client) CreateUnnamed(ctx context.Context, dir string, perm fs.FileMode, options ...Option) (*File, error) {
	f := c.newFile(dir, os.O_RDWR, options)
	found, err := c.find(ctx, dir, toTarget)
	if err == nil {
		f.file, _, err = c.fs.Create(ctx, c.caller, f.creation(found.Ino, "", perm), f.access)
	}
	if err != nil {
		return nil, pathError("create", dir, err)
	}
	return &File{f, ctx}, nil
}

// Publish flushes the file and gives it a name, atomically and in place of what has
// that name. Readers get either the old file or all that was written to this one.
func (f *File) Publish(name string) error { return pathError("publish", name, f.publish(name, true)) }

// PublishNoReplace is Publish, but fails with fs.ErrExist if the name is taken.
func (f *File) PublishNoReplace(name string) error {
	return pathError("publish", name, f.publish(name, false))
}

func (f *File) publish(name string, replace bool) error {
	c, ctx := f.client, f.ctx
	if err := f.file.Flush(ctx); err != nil {
		return err
	}
	p, err := c.walk(ctx, name, toParent)
	switch {
	case err != nil:
		return err
	case p.slash || p.dots():
		return syscall.EISDIR
	}
	link := func(name []byte) error {
		if err := f.check(0, 0); err != nil {
			return err
		}
		_, err := c.fs.Link(ctx, c.caller, &pb.Link{Ino: f.file.Ino(), Dir: p.dir, Name: name})
		return err
	}
	if err := link([]byte(p.name)); !replace || !errors.Is(err, syscall.EEXIST) {
		return err
	}
	// Only a rename replaces. It would wait for this sync with the interim name in view.
	if err := f.file.Sync(ctx); err != nil {
		return err
	}
	interim := []byte(".dfs-" + rand.Text())
	if err := link(interim); err != nil {
		return err
	}
	_, err = c.fs.Rename(ctx, c.caller, &pb.Rename{FromDir: p.dir, FromName: interim, ToDir: p.dir, ToName: []byte(p.name)})
	// The name stays after a failure, and if both names were this file's already.
	if left, _ := c.fs.Lookup(ctx, c.caller, p.dir, string(interim)); left.Ino != 0 {
		return errors.Join(err, c.remove(ctx, p.dir, string(interim)))
	}
	return err
}
