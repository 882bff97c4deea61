package semantics_test

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"runtime/debug"
	"slices"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/probe"
)

const maxOpenFiles = 6

var fileSteps = []func(*call){
	(*call).open, (*call).open, (*call).open, (*call).open, (*call).open, (*call).tmpfile,
	onFile((*call).close), onFile((*call).linkat), onFile((*call).fstat), onFile((*call).fstat), onFile((*call).fsync),
	onFile((*call).write), onFile((*call).write), onFile((*call).pwrite), onFile((*call).pwrite), onFile((*call).pwrite),
	onFile((*call).read), onFile((*call).pread), onFile((*call).pread), onFile((*call).pread), onFile((*call).pread),
	onFile((*call).seekEnd), onFile((*call).seekData), onFile((*call).ftruncate), onFile((*call).fallocate),
	onFile((*call).fallocate), onFile((*call).copyRange), onFile((*call).copyRange), onFile((*call).mapAndStore),
	onFile((*call).mapAndStore), onFile((*call).flock), onFile((*call).lockRange), onFile((*call).lockRange),
}

func onFile(step func(*call, *openFile)) func(*call) {
	return func(c *call) {
		if len(c.files) == 0 {
			c.open()
		} else {
			step(c, c.file())
		}
	}
}

// file picks an open file, and with it the mount of the call.
func (c *call) file() *openFile {
	f := pick(c, c.files...)
	c.mount = f.mount
	return f
}

func (c *call) offset() int64 {
	return pick(c, 0, c.Int64N(100), c.Int64N(4*page), c.Int64N(4*page), c.Int64N(5)*page, c.Int64N(40*page))
}

func (c *call) length() int {
	if c.IntN(40) == 0 {
		return mib + c.IntN(mib)
	}
	return 1 + int(c.offset()) - c.IntN(2)
}

func (c *call) data() []byte { return probe.Noise(byte(c.Uint32()), c.length()) }

func (c *call) open() {
	path, flags := c.path(), pick(c, unix.O_RDONLY, unix.O_WRONLY, unix.O_RDWR, unix.O_RDWR, unix.O_RDWR)
	flags |= pick(c, 0, unix.O_CREAT, unix.O_CREAT, unix.O_CREAT, unix.O_CREAT|unix.O_EXCL)
	for _, flag := range []int{unix.O_TRUNC, unix.O_APPEND, unix.O_NOFOLLOW, pick(c, unix.O_SYNC, unix.O_DSYNC, unix.O_NOATIME, unix.O_DIRECTORY)} {
		if c.IntN(6) == 0 {
			flags |= flag
		}
	}
	// The kernel opens devices and FIFOs by itself, and each mount has its own.
	if info, err := os.Stat(c.roots[local].Path(path)); err != nil || info.Mode()&(os.ModeDevice|os.ModeNamedPipe) == 0 {
		c.openWith(path, flags)
	}
}

func (c *call) tmpfile() {
	c.openWith(pick(c, ".", c.path()), unix.O_TMPFILE|unix.O_RDWR|pick(c, 0, 0, unix.O_EXCL))
}

func (c *call) openWith(path string, flags int) {
	f, mode := &openFile{name: fmt.Sprintf("%s#%x", path, c.Uint32N(256)), mount: c.mount}, c.mode()
	if !c.try(fmt.Sprintf("open %s %#x %o", f.name, flags, mode), func(s side) (err error) {
		fd := &f.onFd
		if s.local {
			fd = &f.localFd
		}
		*fd, err = unix.Open(s.Path(path), flags|unix.O_CLOEXEC, mode)
		return err
	}) {
		return
	}
	c.files = append(c.files, f)
	if info, _ := os.Stat(procPath(f.localFd)); info.IsDir() {
		c.close(f)
	} else if len(c.files) > maxOpenFiles {
		c.close(c.file())
	}
}

func (c *call) close(f *openFile) {
	c.try("close "+f.name, func(s side) error {
		// The kernel tells the mount of the last close only after it has returned.
		return cmp.Or(unix.FcntlFlock(uintptr(s.fd(f)), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK}), unix.Close(s.fd(f)))
	})
	c.files = slices.DeleteFunc(c.files, func(other *openFile) bool { return other == f })
}

func (c *call) linkat(f *openFile) {
	path := c.path()
	c.try("linkat "+f.name+" "+path, func(s side) error {
		return unix.Linkat(unix.AT_FDCWD, procPath(s.fd(f)), unix.AT_FDCWD, s.Path(path), unix.AT_SYMLINK_FOLLOW)
	})
}

func (c *call) fstat(f *openFile) {
	c.both("fstat "+f.name, func(s side) (any, error) {
		var stat unix.Stat_t
		err := unix.Fstat(s.fd(f), &stat)
		return attributesOf(&stat), err
	})
}

func (c *call) fsync(f *openFile) {
	sync := pick(c, unix.Fsync, unix.Fdatasync)
	c.try("fsync "+f.name, func(s side) error { return sync(s.fd(f)) })
}

func (c *call) write(f *openFile) {
	data := c.data()
	c.both(fmt.Sprint("write ", f.name, " ", len(data)), func(s side) (any, error) { return unix.Write(s.fd(f), data) })
}

func (c *call) pwrite(f *openFile) {
	data, offset := c.data(), c.offset()
	c.both(fmt.Sprint("pwrite ", f.name, " ", len(data), offset), func(s side) (any, error) { return unix.Pwrite(s.fd(f), data, offset) })
}

func (c *call) read(f *openFile) {
	buf := make([]byte, c.length())
	c.both(fmt.Sprint("read ", f.name, " ", len(buf)), func(s side) (any, error) {
		n, err := unix.Read(s.fd(f), buf)
		return digest(buf[:max(n, 0)]), err
	})
}

func (c *call) pread(f *openFile) {
	buf, offset := make([]byte, pick(c, c.length(), mib)), c.offset()
	c.both(fmt.Sprint("pread ", f.name, " ", len(buf), offset), func(s side) (any, error) {
		n, err := unix.Pread(s.fd(f), buf, offset)
		return digest(buf[:max(n, 0)]), err
	})
}

func (c *call) seekEnd(f *openFile) {
	offset := -c.offset()
	c.both(fmt.Sprint("seek from the end ", f.name, " ", offset), func(s side) (any, error) { return unix.Seek(s.fd(f), offset, unix.SEEK_END) })
}

// seekData checks only that the answers are true, since filesystems differ in
// which zeros they call holes.
func (c *call) seekData(f *openFile) {
	content, err := os.ReadFile(procPath(f.localFd))
	require.NoError(c.t, err)
	size, from := int64(len(content)), c.offset()
	c.t.Logf("mount %d: seek data and hole in %s from %d of %d", c.mount, f.name, from, size)
	data, dataErr := unix.Seek(f.onFd, from, unix.SEEK_DATA)
	hole, holeErr := unix.Seek(f.onFd, from, unix.SEEK_HOLE)
	if from >= size {
		require.Equal(c.t, []error{unix.ENXIO, unix.ENXIO}, []error{dataErr, holeErr})
	} else {
		if dataErr == unix.ENXIO {
			data, dataErr = size, nil
		}
		require.NoError(c.t, cmp.Or(dataErr, holeErr))
		require.True(c.t, min(data, hole) == from && data != hole && max(data, hole) <= size, "data at %d, hole at %d", data, hole)
		require.Zero(c.t, len(bytes.Trim(content[from:data], "\x00")), "bytes before the data at %d", data)
		require.True(c.t, hole == size || content[hole] == 0, "a byte in the hole at %d", hole)
	}
	c.both("seek "+f.name, func(s side) (any, error) { return unix.Seek(s.fd(f), from, unix.SEEK_SET) })
}

func (c *call) ftruncate(f *openFile) {
	size := c.offset()
	c.try(fmt.Sprint("ftruncate ", f.name, " ", size), func(s side) error { return unix.Ftruncate(s.fd(f), size) })
}

func (c *call) fallocate(f *openFile) {
	const keep, punch, zero = unix.FALLOC_FL_KEEP_SIZE, unix.FALLOC_FL_PUNCH_HOLE, unix.FALLOC_FL_ZERO_RANGE
	mode, offset, length := pick[uint32](c, 0, keep, punch|keep, punch|keep, zero, zero|keep), c.offset(), int64(c.length())
	c.try(fmt.Sprint("fallocate ", f.name, " ", mode, offset, length), func(s side) error {
		if s.local && mode&zero != 0 { // The local directory may be on tmpfs, which lacks it.
			return cmp.Or(unix.Fallocate(s.fd(f), punch|keep, offset, length), unix.Fallocate(s.fd(f), mode&^zero, offset, length))
		}
		return unix.Fallocate(s.fd(f), mode, offset, length)
	})
}

func (c *call) copyRange(to *openFile) {
	from := pick(c, slices.DeleteFunc(slices.Clone(c.files), func(f *openFile) bool { return f.mount != to.mount })...)
	fromOffset, toOffset, length := c.offset(), c.offset(), c.length()
	c.fstat(from) // The kernel ends the copy at the size that it last heard, without asking FUSE.
	c.both(fmt.Sprint("copy ", from.name, " ", to.name, " ", fromOffset, toOffset, length), func(s side) (any, error) {
		return unix.CopyFileRange(s.fd(from), new(fromOffset), s.fd(to), new(toOffset), length, 0)
	})
}

// mapAndStore reads a file through a new mapping, and changes some of it.
func (c *call) mapAndStore(f *openFile) {
	data, offset := c.data(), c.offset()
	c.both(fmt.Sprint("map and store ", f.name, " ", len(data), offset), func(s side) (any, error) {
		var stat unix.Stat_t
		if err := unix.Fstat(s.fd(f), &stat); err != nil || offset >= stat.Size || len(data) == 0 {
			return stat.Size, err
		}
		memory, err := unix.Mmap(s.fd(f), 0, int(stat.Size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		if err != nil {
			return nil, err
		}
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		before := digest(memory)
		copy(memory[offset:], data)
		return before, cmp.Or(unix.Msync(memory, unix.MS_SYNC), unix.Munmap(memory))
	})
}

// flock unlocks first, since whether a failed conversion keeps the old lock is not defined.
func (c *call) flock(f *openFile) {
	how := pick(c, unix.LOCK_SH, unix.LOCK_EX, unix.LOCK_UN)
	c.try(fmt.Sprint("flock ", f.name, " ", how), func(s side) error {
		return cmp.Or(unix.Flock(s.fd(f), unix.LOCK_UN), unix.Flock(s.fd(f), how|unix.LOCK_NB))
	})
}

// lockRange uses OFD locks: a process is one owner of POSIX locks locally, but one on each mount.
func (c *call) lockRange(f *openFile) {
	lock := unix.Flock_t{Type: pick[int16](c, unix.F_RDLCK, unix.F_WRLCK, unix.F_UNLCK), Start: c.Int64N(8), Len: c.Int64N(6)}
	c.both(fmt.Sprint("lock ", f.name, " ", lock), func(s side) (any, error) {
		inTheWay := unix.Flock_t{Type: unix.F_WRLCK, Start: lock.Start, Len: lock.Len}
		err := unix.FcntlFlock(uintptr(s.fd(f)), unix.F_OFD_GETLK, &inTheWay)
		return inTheWay.Type == unix.F_UNLCK, cmp.Or(err, unix.FcntlFlock(uintptr(s.fd(f)), unix.F_OFD_SETLK, new(lock)))
	})
}
