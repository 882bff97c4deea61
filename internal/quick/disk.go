package quick

import (
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// briefSync is the longest that a sync may keep a processor from the scheduler.
	briefSync = time.Millisecond
	// trustAfter is how many brief syncs in a row make a disk count as quick.
	trustAfter = 8
)

// Disk writes and syncs without telling the scheduler, for as long as that proves
// brief, and one call at a time. If the disk hangs all the same, the process stops at
// its next garbage collection. So this is for a process with nothing to offer without
// that disk. A nil Disk makes ordinary calls.
type Disk struct {
	streak atomic.Int64
	busy   atomic.Bool
}

func (d *Disk) enter() bool {
	return d != nil && d.streak.Load() >= trustAfter && d.busy.CompareAndSwap(false, true)
}

// WriteAt is like the file's own.
func (d *Disk) WriteAt(f *os.File, b []byte, offset int64) (int, error) {
	if !d.enter() {
		return f.WriteAt(b, offset)
	}
	defer d.busy.Store(false)
	return WriteAt(f, b, offset)
}

// Sync is for a file with little to write back.
func (d *Disk) Sync(f *os.File) (err error) {
	began := time.Now()
	if d.enter() {
		err = fdatasync(unix.RawSyscall, f)
		d.busy.Store(false)
	} else {
		err = Sync(f)
	}
	if d != nil && time.Since(began) > briefSync {
		d.streak.Store(0)
	} else if d != nil {
		d.streak.Add(1)
	}
	return err
}

// Sync is an ordinary fdatasync.
func Sync(f *os.File) error { return fdatasync(unix.Syscall, f) }

func fdatasync(call func(trap, a1, a2, a3 uintptr) (uintptr, uintptr, unix.Errno), f *os.File) error {
	if _, _, errno := call(unix.SYS_FDATASYNC, f.Fd(), 0, 0); errno != 0 {
		return &os.PathError{Op: "fdatasync", Path: f.Name(), Err: errno}
	}
	return nil
}
