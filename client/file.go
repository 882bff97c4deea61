package client

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/dfs/dfs/client/blockio"
	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/internal/posix"
)

var errWriteAtInAppendMode = errors.New("WriteAt on a file opened with O_APPEND")

// File is an open file or directory. It is safe for concurrent use, and stays
// usable if it is renamed or removed.
type File struct {
	*openFile
	ctx context.Context
}

// openFile is what the copies made by WithContext share.
type openFile struct {
	client    *Client
	file      *vfs.File
	name      string
	flag      int
	access    uint32
	directory bool
	lockOwner uint64
	layout    Layout
	progress  func(int64)
	moved     atomic.Int64
	closed    atomic.Bool

	mu     sync.Mutex
	offset int64
	list   lister
}

// WithContext returns the same open file, whose methods use another context.
func (f *File) WithContext(ctx context.Context) *File { return &File{f.openFile, ctx} }

// Name returns the path that the file was opened by.
func (f *File) Name() string { return f.name }

func (f *File) fail(op string, err error) error {
	if err != nil && f.closed.Load() {
		err = fs.ErrClosed
	}
	return pathError(op, f.name, err)
}

// check refuses an access that the file was not opened for.
func (f *File) check(access uint32, offset int64) error {
	switch {
	case f.closed.Load():
		return fs.ErrClosed
	case f.access&access != access:
		return syscall.EBADF
	case f.directory && access != 0:
		return syscall.EISDIR
	case offset < 0:
		return syscall.EINVAL
	}
	return f.ctx.Err()
}

// step is how much to move before progress is reported.
func (f *File) step(p []byte) []byte {
	if f.progress != nil {
		return p[:min(len(p), blockio.MaxPiece)]
	}
	return p
}

func (f *File) report(n int) {
	if f.progress != nil && n > 0 {
		f.progress(f.moved.Add(int64(n)))
	}
}

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(p []byte, offset int64) (count int, err error) {
	mode := vfs.Buffered
	if f.flag&syscall.O_DIRECT != 0 {
		mode = vfs.Direct
	}
	for err = f.check(posix.Read, offset); err == nil && count < len(p); {
		var n int
		part := f.step(p[count:])
		n, err = f.file.Read(f.ctx, part, uint64(offset)+uint64(count), mode)
		count += n
		if f.report(n); err == nil && n < len(part) {
			return count, io.EOF
		}
	}
	return count, f.fail("read", err)
}

// Read implements io.Reader.
func (f *File) Read(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n, err := f.ReadAt(p, f.offset)
	if f.offset += int64(n); n > 0 && errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

// WriteAt implements io.WriterAt.
func (f *File) WriteAt(p []byte, offset int64) (int, error) {
	if f.flag&os.O_APPEND != 0 {
		return 0, f.fail("write", errWriteAtInAppendMode)
	}
	count, _, err := f.write(p, offset)
	return count, err
}

// Write implements io.Writer. The bytes are buffered for about a second, yet any
// client that reads the file sees them. An error in storing them is returned by a
// later call, Close at the latest.
func (f *File) Write(p []byte) (count int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	count, f.offset, err = f.write(p, f.offset)
	return count, err
}

// WriteString is like Write.
func (f *File) WriteString(s string) (int, error) { return f.Write([]byte(s)) }

func (f *File) write(p []byte, offset int64) (count int, end int64, err error) {
	options := vfs.WriteOptions{Append: f.flag&os.O_APPEND != 0, ClearSetID: !posix.Privileged(f.client.caller)}
	for err = f.check(posix.Write, offset); err == nil && count < len(p); {
		var w vfs.Written
		w, err = f.file.Write(f.ctx, f.step(p[count:]), uint64(offset), options)
		if count += w.Count; w.Count > 0 {
			offset = int64(w.End)
		}
		f.report(w.Count)
	}
	switch {
	case err != nil:
	case f.flag&syscall.O_DSYNC != 0:
		err = f.file.Sync(f.ctx)
	case f.flag&syscall.O_DIRECT != 0:
		err = f.file.Flush(f.ctx)
	}
	return count, offset, f.fail("write", err)
}

// The values of whence that look for data and for holes.
const (
	SeekData = 3
	SeekHole = 4
)

// Seek implements io.Seeker, and also takes SeekData and SeekHole. On a directory
// it starts the listing again.
func (f *File) Seek(offset int64, whence int) (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var err error
	switch whence {
	case io.SeekStart:
	case io.SeekCurrent:
		offset += f.offset
	case io.SeekEnd:
		var a Attr
		a, err = f.client.fs.GetAttr(f.ctx, f.file.Ino())
		offset += int64(a.Size)
	case SeekData, SeekHole:
		var found uint64
		found, err = f.file.Seek(f.ctx, uint64(offset), whence == SeekHole)
		offset = int64(found)
	default:
		err = syscall.EINVAL
	}
	if err == nil {
		err = f.check(0, offset)
	}
	if err != nil {
		return 0, f.fail("seek", err)
	}
	f.offset, f.list = offset, lister{dir: f.file.Ino()}
	return offset, nil
}

// Stat describes the file.
func (f *File) Stat() (fs.FileInfo, error) {
	if err := f.check(0, 0); err != nil {
		return nil, f.fail("stat", err)
	}
	return f.client.info(f.ctx, "stat", f.name, f.file.Ino())
}

// Truncate changes the size of the file, but not its offset.
func (f *File) Truncate(size int64) error {
	err := f.check(posix.Write, size)
	if err == nil {
		err = f.file.Check()
	}
	if err == nil {
		req := f.client.resize(size)
		req.Ino, req.Open = f.file.Ino(), true
		_, err = f.client.fs.SetAttr(f.ctx, f.client.caller, req)
	}
	return f.fail("truncate", err)
}

// Flush stores the buffered bytes on the chunkds, where they outlive any process.
func (f *File) Flush() error { return f.fail("flush", f.file.Flush(f.ctx)) }

// Sync puts the file on disk, where it outlives a power cut of the whole cluster.
func (f *File) Sync() error { return f.fail("sync", f.file.Sync(f.ctx)) }

// Close flushes the file, and drops its lock.
func (f *File) Close() error {
	if f.closed.Swap(true) {
		return pathError("close", f.name, fs.ErrClosed)
	}
	defer f.file.Release()
	return pathError("close", f.name, errors.Join(f.file.Flush(f.ctx), f.file.Unlock(f.ctx, f.lockOwner, true)))
}
