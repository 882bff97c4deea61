package bridge

import (
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/proto/pb"
)

func lockOf(in *fuse.LkIn) vfs.Lock {
	l := vfs.Lock{Owner: in.Owner, Start: in.Lk.Start, End: in.Lk.End, Flock: in.LkFlags&fuse.LK_FLOCK != 0, Pid: in.Lk.Pid}
	switch in.Lk.Typ {
	case syscall.F_RDLCK:
		l.Type = pb.Lock_SHARED
	case syscall.F_WRLCK:
		l.Type = pb.Lock_EXCLUSIVE
	}
	return l
}

// GetLk implements fuse.RawFileSystem.
func (b *Bridge) GetLk(_ <-chan struct{}, in *fuse.LkIn, out *fuse.LkOut) fuse.Status {
	held, conflict, err := b.handle(in.Fh).file.TestLock(b.conn.Context(&in.InHeader), lockOf(in))
	out.Lk = fuse.FileLock{Start: held.Start, End: held.End, Pid: held.Pid, Typ: syscall.F_UNLCK}
	if conflict && held.Type == pb.Lock_SHARED {
		out.Lk.Typ = syscall.F_RDLCK
	} else if conflict {
		out.Lk.Typ = syscall.F_WRLCK
	}
	return b.status(err)
}

// SetLk implements fuse.RawFileSystem.
func (b *Bridge) SetLk(_ <-chan struct{}, in *fuse.LkIn) fuse.Status { return b.setLock(in, nil) }

// SetLkw is the one call that any signal interrupts.
func (b *Bridge) SetLkw(_ <-chan struct{}, in *fuse.LkIn) fuse.Status {
	return b.setLock(in, b.conn.Interruptible(&in.InHeader).Done())
}

func (b *Bridge) setLock(in *fuse.LkIn, wait <-chan struct{}) fuse.Status {
	h, l := b.handle(in.Fh), lockOf(in)
	if !l.Flock {
		h.mu.Lock()
		if h.owners == nil {
			h.owners = map[uint64]bool{}
		}
		h.owners[l.Owner] = true
		h.mu.Unlock()
	}
	return b.status(h.file.SetLock(b.conn.Context(&in.InHeader), l, wait))
}
