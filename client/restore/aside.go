package restore

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

// displace frees a name. If it is the path itself, it gets a new name in the same
// directory. Whatever is below the path moves to the same place in a tree beside it.
func (j *job) displace(p *place) (err error) {
	switch {
	case p.live.Ino == 0:
		return nil
	case p.top:
		err = j.nameAside(p.parent, p.name, func(name string) error { return j.move(p, p.parent.live.Ino, name) })
	default:
		if err = j.makeAside(p.parent); err == nil {
			err = j.move(p, p.parent.aside, p.name)
		}
	}
	if err == nil {
		p.live = vfs.Attr{}
		j.Displaced++
	}
	return err
}

func (j *job) move(p *place, dir uint64, name string) error {
	_, err := j.fs.Rename(j.ctx, j.caller, &pb.Rename{
		FromDir: p.parent.live.Ino, FromName: []byte(p.name), ToDir: dir, ToName: []byte(name), Flags: unix.RENAME_NOREPLACE,
	})
	return err
}

// nameAside tries names in dir until one is free.
func (j *job) nameAside(dir *place, base string, take func(name string) error) error {
	stamp := time.Now().UTC().Format(".replaced-2006-01-02T150405Z")
	for suffix, n := stamp, 2; ; suffix, n = fmt.Sprint(stamp, "-", n), n+1 {
		name := base[:min(len(base), posix.MaxName-len(suffix))] + suffix
		err := take(name)
		if err == nil {
			j.Aside = path.Join(dir.path(), name)
		}
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
}

// makeAside gives a live directory its counterpart, which lets in no more users than it does.
func (j *job) makeAside(p *place) (err error) {
	mkdir := func(dir uint64, name string) error {
		made, err := j.fs.Make(j.ctx, j.caller, &pb.Create{Dir: dir, Name: []byte(name), Mode: syscall.S_IFDIR | 0o700})
		p.aside = made.Ino
		return err
	}
	switch {
	case p.aside != 0:
		return nil
	case !p.top:
		if err = j.makeAside(p.parent); err == nil {
			err = mkdir(p.parent.aside, p.name)
		}
	default:
		if p.parent != nil {
			err = j.nameAside(p.parent, p.name, func(name string) error { return mkdir(p.parent.live.Ino, name) })
		}
		// The root has no room beside it, and a user's home has none for that user.
		if p.parent == nil || errors.Is(err, fs.ErrPermission) {
			err = j.nameAside(p, "", func(name string) error { return mkdir(p.live.Ino, name) })
		}
		j.asideIno = p.aside
	}
	if err != nil || j.caller.GetUid() != 0 {
		return err
	}
	return j.copyAttributes(p.live, p.aside)
}
