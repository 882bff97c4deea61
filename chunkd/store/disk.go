package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/internal/quick"
	"github.com/dfs/dfs/internal/wake"
)

// Op labels a disk call for Config.Intercept.
type Op string

// The disk calls.
const (
	OpOpen     Op = "open"
	OpRead     Op = "read"
	OpWrite    Op = "write"
	OpSync     Op = "sync"
	OpSyncDir  Op = "sync directory"
	OpRename   Op = "rename"
	OpTruncate Op = "truncate"
	OpRemove   Op = "remove"
	OpStat     Op = "stat"
)

// disk makes the system calls for one data directory.
type disk struct {
	dir       string
	blocks    string
	device    uint64
	reserve   int64
	intercept func(Op, string) error
	wake      wake.Signal
	// quick is nil beside other disks, which must carry on if this one hangs.
	quick *quick.Disk

	// Guarded by Store.mu.
	err   error
	dirty map[*replica]struct{}
	// appended counts the bytes since the last round of the background sync.
	appended int
}

func newDisk(dir string, cfg Config) *disk {
	d := &disk{
		dir: dir, blocks: filepath.Join(dir, blocksDir), reserve: cfg.Reserve, intercept: cfg.Intercept,
		wake: wake.NewSignal(), dirty: map[*replica]struct{}{},
	}
	if len(cfg.Dirs) == 1 {
		d.quick = new(quick.Disk)
	}
	return d
}

func (d *disk) do(op Op, call func() error) error {
	if d.intercept != nil {
		if err := d.intercept(op, d.dir); err != nil {
			return err
		}
	}
	return call()
}

func (d *disk) path(name string) string { return filepath.Join(d.blocks, name) }

// list returns the names of the disk's files, preparing the disk if it is new.
func (d *disk) list() ([]fs.DirEntry, error) {
	if err := os.MkdirAll(d.blocks, 0o700); err != nil {
		return nil, err
	}
	if err := d.syncDirectory(d.dir); err != nil {
		return nil, err
	}
	var st unix.Stat_t
	if err := unix.Stat(d.blocks, &st); err != nil {
		return nil, err
	}
	d.device = st.Dev
	return os.ReadDir(d.blocks)
}

func (d *disk) open(name string, flags int) (*File, error) {
	f := &File{disk: d}
	f.users.Store(1)
	return f, d.do(OpOpen, func() error {
		// os.OpenFile would spend five system calls on offering it to the poller.
		fd, err := unix.Open(d.path(name), flags|unix.O_RDWR|unix.O_CLOEXEC|unix.O_NOCTTY, 0o600)
		if err != nil {
			return &fs.PathError{Op: "open", Path: d.path(name), Err: err}
		}
		f.file = os.NewFile(uintptr(fd), d.path(name))
		return nil
	})
}

func (d *disk) create(name string) (*File, error) { return d.open(name, unix.O_CREAT|unix.O_EXCL) }

func (d *disk) rename(from, to string) error {
	return d.do(OpRename, func() error { return os.Rename(d.path(from), d.path(to)) })
}

func (d *disk) truncate(name string, size int64) error {
	return d.do(OpTruncate, func() error {
		info, err := os.Stat(d.path(name))
		if err != nil || info.Size() <= size {
			return err
		}
		return os.Truncate(d.path(name), size)
	})
}

func (d *disk) remove(name string) error {
	err := d.do(OpRemove, func() error { return os.Remove(d.path(name)) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (d *disk) syncNames() error { return d.syncDirectory(d.blocks) }

func (d *disk) syncDirectory(path string) error {
	return d.do(OpSyncDir, func() error {
		dir, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(dir.Sync(), dir.Close())
	})
}

// space is the room on a disk, in bytes.
type space struct{ capacity, available, reserve int64 }

func (s space) free() int64 { return max(0, s.available-s.reserve) }

func (d *disk) space() (space, error) {
	var st unix.Statfs_t
	if err := d.do(OpStat, func() error { return unix.Statfs(d.blocks, &st) }); err != nil {
		return space{}, &fs.PathError{Op: "statfs", Path: d.blocks, Err: err}
	}
	s := space{int64(st.Blocks) * st.Frsize, int64(st.Bavail) * st.Frsize, d.reserve}
	if s.reserve == 0 {
		s.reserve = min(max(s.capacity/20, 4<<20), 2<<30)
	}
	return s, nil
}
