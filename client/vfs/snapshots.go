package vfs

import (
	"context"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

// reserved reports whether the name is the one that leads to the snapshots, unless
// the directory really has it.
func (v *FS) reserved(dir uint64, name string) bool {
	return dir == v.root.Ino && name == posix.SnapshotsName && !posix.Frozen(dir)
}

// takesReserved reports whether a request would hide the snapshots behind a real name.
func (v *FS) takesReserved(r *pb.Request) bool {
	dir, name := r.NewName()
	return v.reserved(dir, string(name))
}

// Snapshots returns the directory whose entries are the root as each snapshot has it.
func (v *FS) Snapshots(ctx context.Context) (Attr, error) {
	return v.GetAttr(ctx, posix.SnapshotsDir(v.root.Ino))
}
