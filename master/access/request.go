package access

import (
	"cmp"
	"fmt"
	"syscall"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

var errUnlisted = fmt.Errorf("this operation needs the cluster key: %w", syscall.EPERM)

// Authorize checks a request before ns evaluates it, at a time by the master's
// clock. It gives ns the caller and the time to use, and takes out of the request
// what is dropped rather than refused. Doing that again changes nothing.
//
// Rules that depend only on the caller, such as those for directories, are left to ns.
func (r *Rules) Authorize(ns *namespace.Tx, request *pb.Request, now int64) error {
	if r.ReadOnly && request.Changes() {
		return syscall.EROFS
	}
	if dir, name := request.NewName(); dir == r.Root && string(name) == posix.SnapshotsName {
		return syscall.EEXIST // others would take what it leads to for the snapshots
	}
	ns.Caller, ns.Now, ns.ClearsSetID = cmp.Or(r.User, request.Caller), plausible(request.Now, now), true
	switch op := request.Op.(type) {
	case *pb.Request_Lookup:
		return r.Reach(ns, op.Lookup.Dir)
	case *pb.Request_List:
		return r.Reach(ns, op.List.Dir)
	case *pb.Request_Acquire:
		if op.Acquire.Write {
			return r.MayHold(ns, op.Acquire.Ino, pb.Level_WRITE)
		}
		return r.Reach(ns, op.Acquire.Ino)
	case *pb.Request_Create:
		return r.create(ns, op.Create)
	case *pb.Request_Link:
		return r.Reach(ns, op.Link.Ino, op.Link.Dir)
	case *pb.Request_Remove:
		return r.Reach(ns, op.Remove.Dir)
	case *pb.Request_Rename:
		return r.Reach(ns, op.Rename.FromDir, op.Rename.ToDir)
	case *pb.Request_SetAttr:
		return r.setAttr(ns, op.SetAttr, request.Now)
	case *pb.Request_GetXattrs:
		return r.Reach(ns, op.GetXattrs.Ino)
	case *pb.Request_SetXattr:
		return r.setXattr(ns, op.SetXattr)
	case *pb.Request_SetLock:
		if op.SetLock.Test {
			return r.MayLock(ns, op.SetLock.Ino, &pb.Lock{Type: pb.Lock_SHARED})
		}
		return r.MayLock(ns, op.SetLock.Ino, op.SetLock.Lock)
	case *pb.Request_StatFs:
		return r.Reach(ns, cmp.Or(op.StatFs.Dir, r.Root))
	}
	return r.authorizeData(ns, request)
}

func (r *Rules) authorizeData(ns *namespace.Tx, request *pb.Request) (err error) {
	switch op := request.Op.(type) {
	case *pb.Request_Commit:
		err = r.commit(ns, op.Commit)
	case *pb.Request_MapExtents:
		_, err = r.open(ns, op.MapExtents.Ino, posix.Read)
	case *pb.Request_Fallocate:
		_, err = r.open(ns, op.Fallocate.Ino, posix.Write)
	case *pb.Request_Clone:
		if _, err = r.open(ns, op.Clone.From, posix.Read); err == nil {
			_, err = r.open(ns, op.Clone.To, posix.Write)
		}
	case *pb.Request_Sync:
		err = r.Reach(ns, op.Sync.Ino)
	case *pb.Request_AllocateBlock, *pb.Request_SealBlock, *pb.Request_ReleaseBlock,
		*pb.Request_LocateBlock, *pb.Request_ReportCorrupt:
		// These name no inode. Ownership and tokens guard blocks.
	default:
		err = errUnlisted
	}
	return err
}
