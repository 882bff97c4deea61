package vfs

import (
	"context"
	"syscall"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

// Attr describes an inode. Times are nanoseconds since 1970.
type Attr struct {
	Ino, Parent            uint64
	Mode, UID, GID         uint32
	Nlink, Rdev            uint32
	Size, Allocated        uint64
	Atime, Mtime, Ctime    int64
	Replication, BlockSize uint32
	// Target is where a symbolic link points. It must not be changed.
	Target []byte
	// BytesVersion changes with the bytes, except through this client's Write.
	BytesVersion uint64
	// LastCookie is the position of a directory's newest entry.
	LastCookie uint64

	revision uint64
}

// Type returns the S_IFMT bits of the mode.
func (a *Attr) Type() uint32 { return a.Mode & syscall.S_IFMT }

// IsDir reports whether the inode is a directory.
func (a *Attr) IsDir() bool { return a.Type() == syscall.S_IFDIR }

func attrOf(p *pb.Inode) Attr {
	return Attr{
		Ino: p.Ino, Parent: p.Parent, Mode: p.Mode, UID: p.Uid, GID: p.Gid, Nlink: p.Nlink, Rdev: p.Rdev,
		Size: p.Size, Allocated: p.Allocated, Atime: p.Atime, Mtime: p.Mtime, Ctime: p.Ctime,
		Replication: p.Replication, BlockSize: p.BlockSize, Target: p.Target,
		BytesVersion: p.DataVersion, LastCookie: p.LastCookie,
	}
}

func (n *inode) attr() Attr {
	a := attrOf(n.view())
	a.BytesVersion, a.revision = n.bytesVersion, n.revision
	return a
}

// attrFrom returns the attributes of reply.Ino, at the instant of the reply.
func (v *FS) attrFrom(reply *pb.Reply) Attr {
	if n := v.inodes[reply.Ino]; n != nil {
		return n.attr()
	}
	for _, state := range reply.States {
		if state.Inode.Ino == reply.Ino {
			return attrOf(state.Inode)
		}
	}
	return Attr{}
}

func (v *FS) doForAttr(ctx context.Context, request *pb.Request) (a Attr, err error) {
	_, err = v.do(ctx, call{request: request, use: func(r *pb.Reply) { a = v.attrFrom(r) }})
	return a, err
}

// GetAttr returns the current attributes of an inode.
func (v *FS) GetAttr(ctx context.Context, ino uint64) (Attr, error) {
	return v.getAttr(ctx, ino, false)
}

// PeekAttr is like GetAttr, but misses the changes that another client has buffered.
func (v *FS) PeekAttr(ctx context.Context, ino uint64) (Attr, error) {
	return v.getAttr(ctx, ino, true)
}

func (v *FS) getAttr(ctx context.Context, ino uint64, peek bool) (Attr, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if n := v.leased(ino); n != nil {
		return n.attr(), nil
	}
	return v.doForAttr(ctx, &pb.Request{Op: &pb.Request_Acquire{Acquire: &pb.Acquire{Ino: ino, Peek: peek}}})
}

// SetAttr changes attributes. On a file that is being written, the change is
// committed with the bytes, at the latest when the file is closed.
func (v *FS) SetAttr(ctx context.Context, caller *pb.Caller, req *pb.SetAttr) (a Attr, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	n := v.use(req.Ino)
	defer v.unuse(n)
	change := req.GetChange()
	layout := change != nil && (change.Replication != nil || change.BlockSize != nil)
	// Only a kernel's verdict on permissions can be passed on without the master's.
	if (caller.GetChecked() || v.restrictions.owns(n)) && req.Size == nil && !layout && n.open.awaitsClose() && v.mayBuffer(n) {
		err = posix.SetAttr(caller, v.soil(n).view, change, now())
		// Programs set the time last, so the bytes can travel while they finish.
		if a = n.attr(); change != nil && change.Mtime != nil && n.dirty.filling() != nil {
			v.send(n, v.seal(n, false))
		}
		return a, err
	}
	_, err = v.change(ctx, n, call{
		request: &pb.Request{Caller: caller, Op: &pb.Request_SetAttr{SetAttr: req}},
		use:     func(*pb.Reply) { a = n.attr() },
	})
	return a, err
}
