package transfer

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/tree"
)

// confined is this machine's filesystem, to write: one name, and what is below it.
// Whatever links it meets there, it never leaves.
type confined struct {
	top string
	// root is opened late, since the copy may have to make it.
	root    *os.Root
	rootErr error
	opening sync.Once
}

func (c *confined) openRoot() (*os.Root, error) {
	c.opening.Do(func() { c.root, c.rootErr = os.OpenRoot(c.top) })
	return c.root, c.rootErr
}

func (c *confined) close() {
	if c.root != nil {
		c.root.Close()
	}
}

// parent opens the directory that holds name.
func (c *confined) parent(name string) (dir *os.File, base string, err error) {
	const flags = unix.O_PATH | unix.O_DIRECTORY
	below, inside := strings.CutPrefix(name, tree.Join(c.top, ""))
	if !inside || below == "" { // the top itself, or its interim name
		dirName, base := tree.Split(name)
		dir, err = os.OpenFile(dirName, flags, 0)
		return dir, base, err
	}
	root, err := c.openRoot()
	if err != nil {
		return nil, "", err
	}
	dirName, base := tree.Split(below)
	if base == ".." {
		return nil, "", syscall.EINVAL
	}
	dir, err = root.OpenFile(dirName, flags, 0)
	return dir, base, err
}

// at runs a system call on the last name of a path.
func (c *confined) at(name string, call func(dir int, base string) error) error {
	dir, base, err := c.parent(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	return call(int(dir.Fd()), base)
}

func (c *confined) stat(name string, _ bool) (found info, err error) {
	err = c.at(name, func(dir int, base string) (err error) {
		found, err = statAt(dir, base, false)
		return err
	})
	return found, err
}

func (c *confined) open(name string, flag int) (f file, err error) {
	err = c.at(name, func(dir int, base string) (err error) {
		f, err = openAt(dir, base, flag|unix.O_NOFOLLOW, 0)
		return err
	})
	return f, err
}

func (c *confined) make(name string, like *info) error {
	return c.at(name, func(dir int, base string) error {
		switch like.Type() {
		case syscall.S_IFDIR:
			return unix.Mkdirat(dir, base, like.Mode&0o7777)
		case syscall.S_IFLNK:
			return unix.Symlinkat(string(like.Target), dir, base)
		}
		return unix.Mknodat(dir, base, like.Mode, int(like.Rdev))
	})
}

func (c *confined) link(oldname, newname string) error {
	return c.at(oldname, func(oldDir int, oldBase string) error {
		return c.at(newname, func(dir int, base string) error { return unix.Linkat(oldDir, oldBase, dir, base, 0) })
	})
}

func (c *confined) rename(oldname, newname string) error {
	return c.at(oldname, func(oldDir int, oldBase string) error {
		return c.at(newname, func(dir int, base string) error { return unix.Renameat(oldDir, oldBase, dir, base) })
	})
}

func (c *confined) remove(name string) error {
	return c.at(name, func(dir int, base string) error { return unix.Unlinkat(dir, base, 0) })
}

func (c *confined) mayWrite(name string) error {
	return c.at(name, func(dir int, base string) error { return unix.Faccessat(dir, base, unix.W_OK, 0) })
}

func interimName() string { return ".dfs-" + rand.Text() }

func (c *confined) stage(name string, perm fs.FileMode, _ client.Layout) (staged, error) {
	dir, _, err := c.parent(name)
	if err != nil {
		return nil, err
	}
	s := &localStaged{dir: dir}
	s.localFile, err = openAt(int(dir.Fd()), ".", unix.O_TMPFILE|unix.O_WRONLY, perm)
	if err == unix.EOPNOTSUPP { // NFS and FAT have no files without a name.
		err = s.createHidden(perm)
	}
	if err != nil {
		dir.Close()
		return nil, err
	}
	return s, nil
}

type localStaged struct {
	localFile
	dir *os.File
	// interim is the hidden name that the file has, if any.
	interim string
}

func (s *localStaged) createHidden(perm fs.FileMode) (err error) {
	s.interim = interimName()
	s.localFile, err = openAt(int(s.dir.Fd()), s.interim, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY, perm)
	return err
}

func (s *localStaged) link(base string) error {
	return unix.Linkat(unix.AT_FDCWD, s.path(), int(s.dir.Fd()), base, unix.AT_SYMLINK_FOLLOW)
}

func (s *localStaged) PublishNoReplace(name string) error {
	dir := int(s.dir.Fd())
	_, base := tree.Split(name)
	if s.interim != "" {
		if err := s.Sync(); err != nil {
			return err
		}
		// FAT has no links, and NFS no such rename.
		if err := unix.Renameat2(dir, s.interim, dir, base, unix.RENAME_NOREPLACE); err != unix.EINVAL {
			return err
		}
	}
	return s.link(base)
}

func (s *localStaged) Publish(name string) error {
	dir := int(s.dir.Fd())
	_, base := tree.Split(name)
	if s.interim == "" {
		if err := s.link(base); err != unix.EEXIST {
			return err
		}
	}
	// A power cut must not trade the old file for an empty one, and NFS reports a full disk only here.
	err := s.Sync()
	if err == nil && s.interim == "" {
		s.interim = interimName()
		err = s.link(s.interim)
	}
	if err == nil {
		err = unix.Renameat(dir, s.interim, dir, base)
	}
	if err == nil {
		s.interim = ""
	}
	return err
}

func (s *localStaged) Close() error {
	defer s.dir.Close()
	err := s.localFile.Close()
	if s.interim != "" {
		if left := unix.Unlinkat(int(s.dir.Fd()), s.interim, 0); !errors.Is(left, fs.ErrNotExist) {
			err = cmp.Or(err, left)
		}
	}
	return err
}
