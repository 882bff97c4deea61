package quick

import (
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// briefCall is the longest that a call may keep a processor from the scheduler.
	briefCall = time.Millisecond
	// trustAfter is how many brief calls in a row make their kind count as quick.
	trustAfter = 8
)

// Disk writes and syncs without telling the scheduler, for as long as that proves
// brief, and one call at a time. If the disk hangs all the same, the process stops at
// its next garbage collection. So this is for a process with nothing to offer without
// that disk. A nil Disk makes ordinary calls.
type Disk struct {
	// These count the latest calls that were brief.
	writes, syncs atomic.Int64
	busy          atomic.Bool
}

func (d *Disk) call(streak *atomic.Int64, run func(quick bool)) {
	began := time.Now()
	quick := streak.Load() >= trustAfter && d.busy.CompareAndSwap(false, true)
	if run(quick); quick {
		d.busy.Store(false)
	}
	if time.Since(began) > briefCall {
		streak.Store(0)
	} else {
		streak.Add(1)
	}
}

// WriteAt is for a few pages.
func (d *Disk) WriteAt(f *os.File, b []byte, offset int64) (n int, err error) {
	if d == nil {
		return f.WriteAt(b, offset)
	}
	d.call(&d.writes, func(quick bool) {
		if quick {
			n, err = WriteAt(f, b, offset)
		} else {
			n, err = f.WriteAt(b, offset)
		}
	})
	return n, err
}

// Sync is for a file with little to write back.
func (d *Disk) Sync(f *os.File) (err error) {
	if d == nil {
		return Sync(f)
	}
	d.call(&d.syncs, func(quick bool) {
		if quick {
			err = fdatasync(unix.RawSyscall, f)
		} else {
			err = Sync(f)
		}
	})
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
