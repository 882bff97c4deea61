// Package reserve sets disk space aside in a file, and gives it back when the
// disk fills, whoever fills it. Badger maps its files, so without that a full
// disk would be a SIGBUS, and nothing could be deleted.
package reserve

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Reserve is space set aside.
type Reserve struct {
	path string
	size int64
	free func(dir string) (int64, error)
	mu   sync.Mutex // one check at a time
	held atomic.Bool
}

// New keeps size bytes in the file at path. The function free is FreeSpace,
// except in tests.
func New(path string, size int64, free func(dir string) (int64, error)) (*Reserve, error) {
	r := &Reserve{path: path, size: size, free: free}
	info, err := os.Stat(path)
	r.held.Store(err == nil && info.Size() == size)
	return r, r.Check()
}

// FreeSpace returns the bytes that an unprivileged user can still write.
func FreeSpace(dir string) (int64, error) {
	var s unix.Statfs_t
	if err := unix.Statfs(dir, &s); err != nil {
		return 0, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	return int64(s.Bavail) * s.Bsize, nil
}

// Spent reports whether the disk is living on the reserve.
func (r *Reserve) Spent() bool { return !r.held.Load() }

// Check spends the reserve when less than half as much is free besides, and
// takes it back when twice as much is free.
func (r *Reserve) Check() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	free, err := r.free(filepath.Dir(r.path))
	switch {
	case err != nil:
		return err
	case !r.Spent() && free < r.size/2:
		r.held.Store(false)
		return os.RemoveAll(r.path)
	case r.Spent() && free >= 2*r.size:
		return r.take()
	}
	return nil
}

func (r *Reserve) take() error {
	f, err := os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err == nil {
		err = errors.Join(os.NewSyscallError("fallocate", unix.Fallocate(int(f.Fd()), 0, 0, r.size)), f.Close())
	}
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return os.RemoveAll(r.path)
	}
	r.held.Store(err == nil)
	return err
}
