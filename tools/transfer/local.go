package transfer

import (
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// local is this machine's filesystem, to read.
type local struct{}

func (local) stat(name string, follow bool) (info, error) { return statAt(unix.AT_FDCWD, name, follow) }

func (local) open(name string, flag int) (file, error) { return openAt(unix.AT_FDCWD, name, flag, 0) }

func statAt(dir int, name string, follow bool) (info, error) {
	var stat unix.Stat_t
	flags := unix.AT_SYMLINK_NOFOLLOW
	if follow {
		flags = 0
	}
	if err := unix.Fstatat(dir, name, &stat, flags); err != nil {
		return info{}, err
	}
	found := localInfo(&stat)
	if !found.isSymlink() {
		return found, nil
	}
	found.Target = make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(dir, name, found.Target)
	found.Target = found.Target[:max(n, 0)]
	return found, err
}

func openAt(dir int, name string, flag int, perm fs.FileMode) (localFile, error) {
	for {
		fd, err := unix.Openat(dir, name, flag&^unix.O_DIRECT|unix.O_CLOEXEC, uint32(perm.Perm()))
		if err == nil {
			return localFile{os.NewFile(uintptr(fd), name), fd}, nil
		} else if err != unix.EINTR {
			return localFile{}, err
		}
	}
}
