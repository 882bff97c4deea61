package session

import (
	"syscall"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

// checkFrozen refuses a request that would change a snapshot.
func checkFrozen(r *pb.Request) error {
	var target uint64
	switch op := r.Op.(type) {
	case *pb.Request_Acquire:
		if op.Acquire.GetWrite() || op.Acquire.GetAccess()&posix.Write != 0 {
			target = op.Acquire.Ino
		}
	case *pb.Request_Create:
		target = op.Create.GetDir()
	case *pb.Request_Commit:
		target = op.Commit.GetIno()
	case *pb.Request_Remove:
		target = op.Remove.GetDir()
	case *pb.Request_Rename:
		if target = op.Rename.GetFromDir(); !posix.Frozen(target) {
			target = op.Rename.GetToDir()
		}
	case *pb.Request_Link:
		if target = op.Link.GetDir(); !posix.Frozen(target) && posix.Frozen(op.Link.GetIno()) {
			return syscall.EXDEV
		}
	case *pb.Request_SetAttr:
		target = op.SetAttr.GetIno()
	case *pb.Request_SetXattr:
		target = op.SetXattr.GetIno()
	case *pb.Request_Fallocate:
		target = op.Fallocate.GetIno()
	case *pb.Request_Clone:
		target = op.Clone.GetTo()
	}
	if posix.Frozen(target) {
		return syscall.EROFS
	}
	return nil
}
