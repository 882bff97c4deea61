package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"sync/atomic"

	"github.com/dfs/dfs/internal/buffer"
	"github.com/dfs/dfs/internal/quick"
	"github.com/dfs/dfs/proto/packet"
)

// File is the open file of a replica, shared by its users. Offsets in it count
// the bytes of records.
type File struct {
	disk  *disk
	file  *os.File
	users atomic.Int32
	// unsynced counts the bytes written since the last sync; brisk says that it had few.
	unsynced atomic.Int64
	brisk    atomic.Bool
}

func (f *File) retain() *File {
	f.users.Add(1)
	return f
}

// Release ends one use of the file.
func (f *File) Release() {
	if f.users.Add(-1) == 0 {
		_ = f.file.Close() // whatever had to be on disk was synced
	}
}

// OS returns the file for sendfile. It is valid until Release.
func (f *File) OS() *os.File { return f.file }

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(records []byte, offset int64) (n int, err error) {
	err = f.disk.do(OpRead, func() error {
		cached := quick.ReadCached(f.file, records, offset)
		n, err = f.file.ReadAt(records[cached:], offset+int64(cached))
		n += cached
		return err
	})
	return n, err
}

func (f *File) writeAt(b []byte, offset int64) error {
	return f.disk.do(OpWrite, func() error {
		write := (*os.File).WriteAt
		if f.unsynced.Add(int64(len(b))); len(b) <= smallAppend {
			write = f.disk.quick.WriteAt
		}
		_, err := write(f.file, b, offset)
		return err
	})
}

func (f *File) sync() error {
	sync, few := quick.Sync, f.unsynced.Swap(0) <= smallAppend
	if f.brisk.Swap(few) && few {
		sync = f.disk.quick.Sync
	}
	return f.disk.do(OpSync, func() error { return sync(f.file) })
}

// verifiedPrefix is the length of the intact start of the block, up to limit.
// It calls pace before it reads.
func verifiedPrefix(f io.ReaderAt, id, limit uint64, pace func(n int) error) (uint64, error) {
	batch := buffer.Get(packet.BatchRecords * packet.RecordSize)
	defer buffer.Put(batch)
	var length uint64
	for length < limit {
		want := min(limit-length, packet.BatchData)
		if err := pace(int(want)); err != nil {
			return length, err
		}
		n, err := f.ReadAt(batch[:packet.Encoded(want)], packet.Encoded(length))
		good := packet.Verified(batch[:n], id, length)
		length += good
		if err != nil && !errors.Is(err, io.EOF) {
			return length, err
		}
		if good < want {
			break
		}
	}
	return length, nil
}

// Acquire opens a replica that has at least length bytes. The caller releases it.
func (s *Store) Acquire(id, length uint64) (*File, error) {
	s.mu.Lock()
	r := s.replicas[id]
	if r == nil || r.Length < length {
		s.mu.Unlock()
		if r == nil {
			return nil, ErrNotFound
		}
		return nil, ErrShort
	}
	f := s.sharedFileLocked(r)
	s.mu.Unlock()
	if f != nil {
		return f, nil
	}
	return s.openFile(r)
}

func (s *Store) sharedFileLocked(r *replica) *File {
	if r.pinned != nil {
		return r.pinned.retain()
	}
	if f, ok := s.files.Get(r); ok {
		return f.retain()
	}
	return nil
}

func (s *Store) openFile(r *replica) (*File, error) {
	r.flushing.Lock()
	defer r.flushing.Unlock()
	f, err := r.disk.open(r.name, 0)
	if err != nil {
		return nil, s.openFailed(r, err)
	}
	s.mu.Lock()
	defer s.unlock()
	if !r.removed && !s.files.Contains(r) {
		s.files.Add(r, f.retain())
	}
	return f, nil
}

func (s *Store) openFailed(r *replica, err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return s.check(r.disk, err)
	}
	s.mu.Lock()
	defer s.unlock()
	if !r.removed {
		s.log.WithError(err).Warnf("the replica of block %d has vanished", r.ID)
	}
	s.removeLocked(r)
	return ErrNotFound
}

func (s *Store) unpinLocked(r *replica) {
	if r.pinned != nil {
		s.evicted = append(s.evicted, r.pinned)
		r.pinned = nil
	}
}
