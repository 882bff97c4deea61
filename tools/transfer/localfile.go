package transfer

import (
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/internal/posix"
)

const (
	sector = 512
	// maxXattr is Linux's bound on a value, and on a list of names.
	maxXattr = 64 << 10
	// clockTick is longer than a step of the clock that stamps local files.
	clockTick = 20 * time.Millisecond
)

type localFile struct {
	*os.File
	fd int
}

// path leads to the very file, even if that is a symbolic link or has no name. The
// calls that take a descriptor refuse one that was opened with O_PATH.
func (f localFile) path() string { return "/proc/self/fd/" + strconv.Itoa(f.fd) }

func localInfo(stat *unix.Stat_t) info {
	nanos := func(t unix.Timespec) int64 { return posix.Nanos(time.Unix(t.Unix())) }
	return info{device: uint64(stat.Dev), Attr: client.Attr{
		Ino: stat.Ino, Mode: stat.Mode, UID: stat.Uid, GID: stat.Gid, Nlink: uint32(stat.Nlink), Rdev: uint32(stat.Rdev),
		Size: uint64(stat.Size), Allocated: uint64(stat.Blocks) * sector,
		Atime: nanos(stat.Atim), Mtime: nanos(stat.Mtim), Ctime: nanos(stat.Ctim),
	}}
}

func (f localFile) info() (info, error) {
	var stat unix.Stat_t
	err := unix.Fstat(f.fd, &stat)
	return localInfo(&stat), err
}

func (f localFile) Chmod(mode fs.FileMode) error { return os.Chmod(f.path(), mode) }
func (f localFile) Chown(uid, gid int) error     { return os.Chown(f.path(), uid, gid) }

func (f localFile) Chtimes(atime, mtime time.Time) error { return os.Chtimes(f.path(), atime, mtime) }

func (f localFile) ListXattrs() ([]string, error) {
	list, err := readXattr(func(buf []byte) (int, error) { return unix.Listxattr(f.path(), buf) })
	if err == unix.EOPNOTSUPP {
		return nil, nil
	}
	return strings.FieldsFunc(string(list), func(r rune) bool { return r == 0 }), err
}

func (f localFile) GetXattr(name string) ([]byte, error) {
	return readXattr(func(buf []byte) (int, error) { return unix.Getxattr(f.path(), name, buf) })
}

func readXattr(read func([]byte) (int, error)) ([]byte, error) {
	if size, err := read(nil); size == 0 || err != nil {
		return nil, err
	}
	buf := make([]byte, maxXattr)
	size, err := read(buf)
	return buf[:max(size, 0)], err
}

func (f localFile) SetXattr(name string, value []byte) error {
	return unix.Setxattr(f.path(), name, value, 0)
}

func (f localFile) RemoveXattr(name string) error { return unix.Removexattr(f.path(), name) }

func (f localFile) DataRanges() (list []client.Range, err error) {
	for end := int64(0); ; {
		start, err := unix.Seek(f.fd, end, unix.SEEK_DATA)
		if err == nil {
			end, err = unix.Seek(f.fd, start, unix.SEEK_HOLE)
		}
		if err == unix.ENXIO {
			return list, nil
		} else if err != nil {
			return nil, err
		}
		list = append(list, client.Range{Offset: start, Length: end - start})
	}
}

// A write within the tick of the last one leaves the times as they are, and so does
// a store to a mapping. The kernel refuses a read lease while anybody could make one.
func (f localFile) steady(i *info) bool {
	if time.Since(time.Unix(0, i.Ctime)) < clockTick {
		return false
	}
	if _, err := unix.FcntlInt(uintptr(f.fd), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		return false
	}
	_, err := unix.FcntlInt(uintptr(f.fd), unix.F_SETLEASE, unix.F_UNLCK)
	return err == nil
}
