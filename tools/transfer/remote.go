package transfer

import (
	"context"
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/tree"
)

// remote is the cluster.
type remote struct {
	ctx    context.Context
	client *client.Client
}

func remoteInfo(found fs.FileInfo, err error) (info, error) {
	if err != nil {
		return info{}, err
	}
	return info{Attr: *found.Sys().(*client.Attr)}, nil
}

func (r remote) stat(name string, follow bool) (info, error) {
	if follow {
		return remoteInfo(r.client.Stat(r.ctx, name))
	}
	return remoteInfo(r.client.Lstat(r.ctx, name))
}

func (r remote) open(name string, flag int) (file, error) {
	f, err := r.client.OpenFile(r.ctx, name, flag, 0)
	return remoteFile{f}, err
}

func (r remote) stage(name string, perm fs.FileMode, layout client.Layout) (staged, error) {
	dir, _ := tree.Split(name)
	f, err := r.client.CreateUnnamed(r.ctx, dir, perm, client.WithLayout(layout))
	return remoteFile{f}, err
}

func (r remote) make(name string, like *info) error {
	switch like.Type() {
	case syscall.S_IFDIR:
		return r.client.Mkdir(r.ctx, name, client.FileMode(like.Mode))
	case syscall.S_IFLNK:
		return r.client.Symlink(r.ctx, string(like.Target), name)
	}
	return r.client.Mknod(r.ctx, name, like.Mode, like.Rdev)
}

func (r remote) link(oldname, newname string) error { return r.client.Link(r.ctx, oldname, newname) }
func (r remote) rename(oldname, newname string) error {
	return r.client.Rename(r.ctx, oldname, newname)
}
func (r remote) remove(name string) error   { return r.client.Remove(r.ctx, name) }
func (r remote) mayWrite(name string) error { return r.client.Access(r.ctx, name, unix.W_OK) }

type remoteFile struct{ *client.File }

func (f remoteFile) info() (info, error) { return remoteInfo(f.Stat()) }

// Every write stamps the file to the nanosecond, and a stat sees other clients' buffered writes.
func (remoteFile) steady(*info) bool { return true }
