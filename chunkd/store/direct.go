package store

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/proto/packet"
)

// directAlign suits direct reads on nearly all disks.
const directAlign = 4096

// directFile reads a replica from the disk itself. The page cache would hide rot,
// and a check of cold data would push hot data out of it.
type directFile struct {
	*File
	// aligned holds a batch of records, and the rest of the sectors at its ends.
	aligned []byte
	// refused says that the filesystem takes no such reads, and is read as it allows.
	refused bool
}

func (s *Store) openDirect(r *replica) (*directFile, error) {
	r.flushing.Lock() // which keeps its name
	defer r.flushing.Unlock()
	f, err := r.disk.open(r.name, 0)
	if err != nil {
		return nil, s.openFailed(r, err)
	}
	_, refusal := unix.FcntlInt(f.file.Fd(), unix.F_SETFL, unix.O_DIRECT) // as on an older tmpfs
	const size = packet.BatchRecords*packet.RecordSize + 2*directAlign
	aligned, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		f.Release()
		return nil, os.NewSyscallError("mmap", err)
	}
	return &directFile{f, aligned, refusal != nil}, nil
}

// ReadAt reads up to a batch of records.
func (f *directFile) ReadAt(records []byte, offset int64) (n int, err error) {
	if !f.refused {
		if n, err = f.readSectors(records, offset); !errors.Is(err, unix.EINVAL) {
			return n, err
		}
		// It took the flag, but wants another alignment. Passing that on would have
		// every replica on the disk count as rotten.
		if _, err := unix.FcntlInt(f.file.Fd(), unix.F_SETFL, 0); err != nil {
			return 0, os.NewSyscallError("fcntl", err)
		}
		f.refused = true
	}
	return f.File.ReadAt(records, offset)
}

func (f *directFile) readSectors(records []byte, offset int64) (n int, err error) {
	skip := int(offset % directAlign)
	sectors := f.aligned[:(skip+len(records)+directAlign-1)/directAlign*directAlign]
	err = f.disk.do(OpRead, func() (err error) {
		// os.File would go on after a short read, at an offset that is not aligned.
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			n, err = unix.Pread(int(f.file.Fd()), sectors, offset-int64(skip))
		}
		return err
	})
	if err != nil {
		return 0, &fs.PathError{Op: "read", Path: f.file.Name(), Err: err}
	}
	if n = copy(records, sectors[min(skip, n):n]); n < len(records) {
		return n, io.EOF
	}
	return n, nil
}

func (f *directFile) close() {
	_ = unix.Munmap(f.aligned) // It fails only for what was not mapped.
	f.Release()
}
