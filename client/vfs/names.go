package vfs

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/proto/pb"
)

// Make creates an inode of any type, without opening it.
func (v *FS) Make(ctx context.Context, caller *pb.Caller, req *pb.Create) (Attr, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.doForAttr(ctx, &pb.Request{Caller: caller, Op: &pb.Request_Create{Create: req}})
}

// Link gives an inode another name.
func (v *FS) Link(ctx context.Context, caller *pb.Caller, req *pb.Link) (Attr, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	// A name that outlives a crash must not lead to less than was written before it.
	if err := v.flush(ctx, v.inodes[req.Ino], false); err != nil {
		return Attr{}, err
	}
	return v.doForAttr(ctx, &pb.Request{Caller: caller, Op: &pb.Request_Link{Link: req}})
}

// Remove is unlink or rmdir.
func (v *FS) Remove(ctx context.Context, caller *pb.Caller, req *pb.Remove) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	_, err := v.do(ctx, call{request: &pb.Request{Caller: caller, Op: &pb.Request_Remove{Remove: req}}})
	return err
}

// Rename is renameat2. It returns the two names as they now are.
func (v *FS) Rename(ctx context.Context, caller *pb.Caller, req *pb.Rename) ([]*pb.Entry, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	rolledBack := v.changes.rolledBack.wait()
	// The master syncs a file that replaces another, but only what is committed.
	err := v.readyNamed(ctx, caller, req.FromDir, req.FromName)
	if err == nil && req.Flags&unix.RENAME_EXCHANGE != 0 {
		err = v.readyNamed(ctx, caller, req.ToDir, req.ToName)
	}
	if err != nil {
		return nil, err
	}
	var uncovered time.Duration
	reply, err := v.do(ctx, call{
		request: &pb.Request{Caller: caller, Op: &pb.Request_Rename{Rename: req}},
		void:    rolledBack, // the file may have lost its commit
		use:     func(r *pb.Reply) { uncovered = v.movePromises(r.Entries) },
	})
	if uncovered > 0 {
		ctx.Done() // about to block
		v.unlocked(func() { time.Sleep(uncovered) })
	}
	return reply.GetEntries(), err
}

// readyNamed commits a file that is to be renamed, and fails if it lost a commit. It
// leaves it to the master to refuse a name that leads nowhere.
func (v *FS) readyNamed(ctx context.Context, caller *pb.Caller, dir uint64, name []byte) error {
	if len(v.dirty)+len(v.changes.undone) == 0 {
		return nil
	}
	a, err := v.lookup(ctx, caller, dir, string(name))
	if err != nil || a.IsDir() {
		return nil
	}
	return cmp.Or(v.flush(ctx, v.inodes[a.Ino], false), v.changes.report(a.Ino))
}
