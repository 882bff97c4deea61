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
	switch op := r.Op.(type) {
	case *pb.Request_Create:
		return v.reserved(op.Create.Dir, string(op.Create.Name))
	case *pb.Request_Link:
		return v.reserved(op.Link.Dir, string(op.Link.Name))
	case *pb.Request_Rename:
		return v.reserved(op.Rename.ToDir, string(op.Rename.ToName))
	}
	return false
}

// Snapshots returns the directory whose entries are the root as each snapshot has it.
func (v *FS) Snapshots(ctx context.Context) (Attr, error) {
	return v.GetAttr(ctx, posix.SnapshotsDir(v.root.Ino))
}
