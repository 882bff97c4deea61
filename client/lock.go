package client

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"syscall"

	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/proto/pb"
)

// LockMode is the kind of a lock.
type LockMode pb.Lock_Type

// A file can have many Shared locks, or one Exclusive one.
const (
	Shared    = LockMode(pb.Lock_SHARED)
	Exclusive = LockMode(pb.Lock_EXCLUSIVE)
)

// Lock waits for an advisory lock on the whole file. It is the same as flock(2)
// on a mount: it belongs to this File, and Close drops it. An upgrade that has to
// wait drops the shared lock first.
func (f *File) Lock(mode LockMode) error {
	// Without a deadline Done would be nil, which means not to wait.
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	err := f.setLock(mode, ctx.Done())
	if errors.Is(err, syscall.EINTR) {
		err = ctx.Err()
	}
	return f.fail("lock", err)
}

// TryLock is like Lock, but reports false instead of waiting.
func (f *File) TryLock(mode LockMode) (bool, error) {
	err := f.setLock(mode, nil)
	if errors.Is(err, syscall.EAGAIN) {
		return false, nil
	}
	return err == nil, f.fail("lock", err)
}

// Unlock drops the lock, if there is one.
func (f *File) Unlock() error {
	return f.fail("unlock", cmp.Or(f.file.Unlock(f.ctx, f.lockOwner, true), f.file.Check()))
}

func (f *File) setLock(mode LockMode, wait <-chan struct{}) error {
	if mode != Shared && mode != Exclusive {
		return syscall.EINVAL
	}
	lock := vfs.Lock{Type: pb.Lock_Type(mode), Owner: f.lockOwner, End: vfs.LockEnd, Flock: true}
	err := f.file.SetLock(f.ctx, lock, wait)
	closed := f.closed.Load()
	if closed {
		err = fs.ErrClosed
	}
	if closed || err != nil && f.ctx.Err() != nil {
		_ = f.file.Unlock(f.ctx, f.lockOwner, true) // it may be granted after all
	}
	return err
}
