package vfs

import (
	"context"
	"errors"
	"math"
	"slices"
	"syscall"

	"github.com/dfs/dfs/internal/filelock"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

// Lock is a lock as this client's users see it; its session is zero.
type Lock = filelock.Lock

// LockEnd is the end of a lock on the whole file.
const LockEnd = math.MaxInt64

// lockState is this client's locks on a file. While no other client has any, they
// are granted under the lease, and the master hears of them only with its recall.
type lockState struct {
	table filelock.Table
	// atMaster says that the master has the table, and elsewhere that it has locks
	// of anyone. asking counts the requests to it.
	atMaster, elsewhere bool
	asking              int
}

func (l *lockState) local() bool { return !l.atMaster && l.asking == 0 }

// handOver returns the locks that the master does not know yet.
func (l *lockState) handOver() *pb.Locks {
	if l.atMaster || len(l.table) == 0 {
		return nil
	}
	l.atMaster = true
	return &pb.Locks{List: l.table.Proto()}
}

// givesUp reports whether want is an unlock or a downgrade, which nothing is in the way of.
func (l *lockState) givesUp(want Lock) bool {
	covers := func(held Lock) bool { return held.SameOwner(want) && held.Start <= want.Start && want.End <= held.End }
	return want.Type == pb.Lock_UNLOCK || want.Type == pb.Lock_SHARED && slices.ContainsFunc(l.table, covers)
}

// mayDecide reports whether the lock can be granted or refused without the master.
func (v *FS) mayDecide(n *inode, l Lock) bool {
	need := pb.Level_READ
	if l.Type == pb.Lock_EXCLUSIVE {
		need = pb.Level_WRITE
	}
	return n.locks.local() && (l.Type == pb.Lock_UNLOCK || !n.locks.elsewhere && v.holds(n, need))
}

// leaseForLock gets the lease under which locks are free of cost, if there may be one.
func (v *FS) leaseForLock(ctx context.Context, n *inode, l Lock) error {
	write := l.Type == pb.Lock_EXCLUSIVE
	if v.mayDecide(n, l) || !n.locks.local() || n.locks.elsewhere || write && (!posix.IsRegular(n.stored) || posix.Frozen(n.ino)) {
		return nil
	}
	err := v.acquire(ctx, nil, &pb.Acquire{Ino: n.ino, Write: write}, func() {})
	if errors.Is(err, syscall.EACCES) || errors.Is(err, syscall.EROFS) {
		return nil // a reader may flock exclusively, by asking the master
	}
	return err
}

// SetLock takes or drops a lock. If wait is nil, a conflict gives EAGAIN. Otherwise
// the call waits, and gives EINTR if wait is closed first.
func (f *File) SetLock(ctx context.Context, l Lock, wait <-chan struct{}) error {
	if err := f.enter(); err != nil {
		return err
	}
	defer f.leave()
	// As on Linux, a flock is dropped before its upgrade waits, or two would deadlock.
	if l.Flock && wait != nil && slices.ContainsFunc(f.n.locks.table, l.SameOwner) {
		if err := f.setLock(ctx, l, nil); !errors.Is(err, syscall.EAGAIN) {
			return err
		}
		if err := f.setLock(ctx, Lock{Owner: l.Owner, Flock: true, End: LockEnd}, nil); err != nil {
			return err
		}
	}
	return f.setLock(ctx, l, wait)
}

func (f *File) setLock(ctx context.Context, l Lock, wait <-chan struct{}) error {
	v, n := f.v, f.n
	if err := v.leaseForLock(ctx, n, l); err != nil {
		return err
	}
	for v.mayDecide(n, l) {
		switch _, conflict := n.locks.table.Conflict(l); {
		case !conflict && n.locks.table.Full(l):
			return syscall.ENOLCK
		case !conflict:
			n.locks.table.Set(l)
			n.changed.broadcast()
			return nil
		case wait == nil:
			return syscall.EAGAIN
		}
		if err := f.awaitLock(ctx, wait); err != nil {
			return err
		}
	}
	_, err := v.askForLock(ctx, n, &pb.SetLock{Ino: n.ino, Lock: l.Proto(), Wait: wait != nil}, wait)
	return err
}

func (f *File) awaitLock(ctx context.Context, interrupt <-chan struct{}) (err error) {
	changed := f.n.changed.wait()
	f.v.unlocked(func() {
		select {
		case <-changed:
		case <-interrupt:
			err = syscall.EINTR
		case <-ctx.Done():
			err = ctx.Err()
		case <-f.v.ctx.Done():
		}
	})
	if err != nil {
		return err
	}
	return f.usable()
}

func (v *FS) askForLock(ctx context.Context, n *inode, req *pb.SetLock, interrupt <-chan struct{}) (*pb.Reply, error) {
	if locks := n.locks.handOver(); locks != nil {
		v.session.Return(&pb.Return{Ino: n.ino, Locks: locks}, false)
		n.changed.broadcast() // local waiters must now wait at the master
	}
	// Should the reply get lost, a claim to what was given up could meet its next holder's.
	l := filelock.FromProto(0, req.Lock)
	if !req.Test && n.locks.givesUp(l) {
		n.locks.table.Set(l)
	}
	n.locks.asking++
	n.users++
	return v.do(ctx, call{
		request:   &pb.Request{Op: &pb.Request_SetLock{SetLock: req}},
		interrupt: interrupt,
		after: func(_ *pb.Reply, err error) {
			if n.locks.asking--; err == nil && !req.Test {
				n.locks.table.Set(l)
				n.locks.atMaster = len(n.locks.table) > 0
			}
			v.unuse(n)
		},
	})
}

// TestLock returns a lock that is in the way of l. One of another client has no pid.
func (f *File) TestLock(ctx context.Context, l Lock) (held Lock, conflict bool, err error) {
	if err := f.enter(); err != nil {
		return held, false, err
	}
	defer f.leave()
	if err := f.v.leaseForLock(ctx, f.n, l); err != nil || f.v.mayDecide(f.n, l) {
		held, conflict = f.n.locks.table.Conflict(l)
		return held, conflict, err
	}
	reply, err := f.v.askForLock(ctx, f.n, &pb.SetLock{Ino: f.n.ino, Lock: l.Proto(), Test: true}, nil)
	return filelock.FromProto(0, reply.GetConflict()), reply.GetConflict() != nil, err
}

// Unlock drops all of an owner's locks of one kind. It takes effect even if ctx has
// ended or the file has failed or is closed, and costs nothing if there are none.
func (f *File) Unlock(ctx context.Context, owner uint64, flock bool) error {
	v, n := f.v, f.n
	v.mu.Lock()
	defer v.mu.Unlock()
	all := Lock{Owner: owner, Flock: flock, End: LockEnd}
	if n.locks.asking == 0 && !slices.ContainsFunc(n.locks.table, all.SameOwner) {
		return nil
	}
	return f.setLock(ctx, all, nil)
}
