package vfs

import (
	"context"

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

// Rename is renameat2.
func (v *FS) Rename(ctx context.Context, caller *pb.Caller, req *pb.Rename) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	// The master syncs a file that replaces another, but only what is committed.
	if len(v.dirty) > 0 {
		if a, err := v.lookup(ctx, caller, req.FromDir, string(req.FromName)); err == nil {
			if err := v.flush(ctx, v.inodes[a.Ino], false); err != nil {
				return err
			}
		}
	}
	_, err := v.do(ctx, call{request: &pb.Request{Caller: caller, Op: &pb.Request_Rename{Rename: req}}})
	return err
}
