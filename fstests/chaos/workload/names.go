package workload

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// names makes calls that fail if they run twice, or if the one before did not run.
type names struct{ ledger }

// The versions of a directory, after none.
const (
	made = 1 + iota
	renamed
	gone
)

func (*names) prepare(string, int) error { return nil }

func stagePath(dir string, number, stage int) string {
	return join(dir, fmt.Sprint(number, "-", stage))
}

func (j *names) step(w *worker) error {
	first, second := stagePath(w.dir, w.unique, made), stagePath(w.dir, w.unique, renamed)
	calls := []func() error{
		made:    func() error { return os.Mkdir(first, 0o755) },
		renamed: func() error { return os.NewSyscallError("rename", unix.Rename(first, second)) },
		gone:    func() error { return os.NewSyscallError("rmdir", unix.Rmdir(second)) },
	}
	last := made + w.IntN(gone)
	for stage := made; stage <= last; stage++ {
		if err := j.change(w.unique, stage, false, calls[stage]); err != nil {
			return err
		}
	}
	if !w.syncs() {
		return nil
	}
	return j.change(w.unique, last, true, func() error { return syncPath(w.dir) })
}

func (j *names) verify(dir string, p promise) error {
	return j.checkAll(p, func(number int) (version int, err error) {
		for _, stage := range []int{made, renamed} {
			switch _, err := os.Lstat(stagePath(dir, number, stage)); {
			case errors.Is(err, fs.ErrNotExist):
			case err != nil:
				return 0, err
			case version != 0:
				return 0, errors.New("it has both its old and its new name")
			default:
				version = stage
			}
		}
		if version == 0 && j.get(number).tried == gone {
			return gone, nil
		}
		return version, nil
	})
}

// counter has all clients increment one number under a lock. If a client that
// lost the lock could still write, the number would fall back.
type counter struct{ ledger }

func (j *counter) prepare(dir string, _ int) error {
	j.update(0, func(*record) {})
	return createPages(join(dir, "n"), 1)
}

func (j *counter) step(w *worker) error {
	var count int
	syncs := w.syncs()
	err := withFile(w.path("n"), os.O_RDWR, syncs, func(f *os.File) error {
		if err := lock(f); err != nil {
			return err
		}
		err := j.check(0, closed, func() (_ int, err error) {
			count, err = readPage(f, 0)
			return count, err
		})
		if err != nil {
			return err
		}
		w.pause()
		count++
		j.update(0, func(r *record) { r.tried = max(r.tried, count) })
		return writePage(f, 0, count)
	})
	if err != nil {
		return err
	}
	return j.change(0, count, syncs, func() error { return nil })
}

func lock(f *os.File) error {
	for {
		if err := unix.Flock(int(f.Fd()), unix.LOCK_EX); err != unix.EINTR {
			return os.NewSyscallError("flock", err)
		}
	}
}

func (j *counter) verify(dir string, p promise) error {
	return j.check(0, p, func() (int, error) { return getPage(join(dir, "n"), 0) })
}
