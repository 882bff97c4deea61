package vfs

import (
	"context"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

// SetAttr changes the mode, owner or times. While the file has bytes to commit, the
// change goes with them: the write lease keeps the attributes that it is checked against.
func (f *File) SetAttr(ctx context.Context, caller *pb.Caller, req *pb.SetAttr) error {
	if err := f.enter(); err != nil {
		return err
	}
	v, n := f.v, f.n
	if f.writable && n.dirty != nil && v.mayBuffer(n) {
		defer f.leave()
		return posix.SetAttr(caller, v.soil(n).view, req.Change, now())
	}
	f.leave()
	_, err := v.SetAttr(ctx, caller, req)
	return err
}
