package probe

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Request has the arguments of any call to a Holder.
type Request struct {
	Data    string
	Offset  int64
	Command int
	Lock    unix.Flock_t
}

// Reply has the results of any call to a Holder.
type Reply struct {
	Errno unix.Errno
	Data  string
	Lock  unix.Flock_t
}

func (r Reply) err() error {
	if r.Errno == 0 {
		return nil
	}
	return r.Errno
}

// set keeps an errno for the test. Any other error fails the call itself.
func (r *Reply) set(err error) error {
	if errors.As(err, &r.Errno) {
		return nil
	}
	return err
}

// heldFile is the other end of a Holder.
type heldFile struct {
	path string
	fd   int
}

func (f *heldFile) Open(_ Request, r *Reply) (err error) {
	f.fd, err = unix.Open(f.path, unix.O_RDWR|unix.O_CREAT, 0o644)
	return r.set(err)
}

func (f *heldFile) Reopen(_ Request, r *Reply) error { return r.set(Root.Open(f.path, unix.O_RDONLY)) }
func (f *heldFile) Close(_ Request, r *Reply) error  { return r.set(unix.Close(f.fd)) }
func (f *heldFile) Sync(_ Request, r *Reply) error   { return r.set(unix.Fsync(f.fd)) }
func (f *heldFile) Flock(q Request, r *Reply) error  { return r.set(unix.Flock(f.fd, q.Command)) }

func (f *heldFile) Truncate(q Request, r *Reply) error { return r.set(unix.Ftruncate(f.fd, q.Offset)) }

func (f *heldFile) WriteAt(q Request, r *Reply) error {
	_, err := unix.Pwrite(f.fd, []byte(q.Data), q.Offset)
	return r.set(err)
}

func (f *heldFile) Read(_ Request, r *Reply) error {
	data := make([]byte, 4096)
	n, err := unix.Pread(f.fd, data, 0)
	r.Data = string(data[:max(n, 0)])
	return r.set(err)
}

func (f *heldFile) Fcntl(q Request, r *Reply) error {
	r.Lock = q.Lock
	return r.set(unix.FcntlFlock(uintptr(f.fd), q.Command, &r.Lock))
}

func (f *heldFile) Pester(_ Request, r *Reply) error {
	threads, err := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		_ = unix.Tgkill(os.Getpid(), id, unix.SIGURG) // It may have ended.
	}
	return r.set(err)
}
