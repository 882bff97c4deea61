package access

import (
	"slices"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

// Redact takes what the user may not read out of a finished operation and its reply.
func (r *Rules) Redact(ns *namespace.Tx, reply *pb.Reply) {
	if len(ns.Entries) > 0 && posix.IsSnapshotsDir(ns.Entries[0].Dir) {
		r.hideSnapshots(ns, reply)
	}
	if !r.ordinary() {
		return
	}
	for i, use := range ns.Used {
		n := use.Inode
		if n.Ino == reply.Ino && reply.Xattrs != nil {
			reply.Xattrs.List = slices.DeleteFunc(reply.Xattrs.List, func(x *pb.Xattr) bool {
				return posix.MayUseXattr(r.User, n, string(x.Name), posix.Read) != nil
			})
		}
		if posix.IsRegular(n) && r.mayUse(n, posix.Read) != nil {
			ns.Used[i].Inode = withoutBytes(n)
		}
	}
}

// hideSnapshots leaves out those in which the directory was out of reach, since it
// may have been moved or opened up only later.
func (r *Rules) hideSnapshots(ns *namespace.Tx, reply *pb.Reply) {
	hidden := map[uint64]bool{}
	ns.Used = slices.DeleteFunc(ns.Used, func(use namespace.Use) bool {
		n := use.Inode
		hidden[n.Ino] = !posix.IsSnapshotsDir(n.Ino) && r.reach(ns, n) != nil
		return hidden[n.Ino]
	})
	if hidden[reply.Ino] { // a lookup finds nothing
		reply.Ino, ns.Entries[0] = 0, &pb.Entry{Dir: ns.Entries[0].Dir, Name: ns.Entries[0].Name}
	}
	ns.Entries = slices.DeleteFunc(ns.Entries, func(e *pb.Entry) bool { return hidden[e.Ino] })
}

// withoutBytes copies only what is known to be harmless. The copy says that the
// extents are elsewhere, so a client asks and is refused rather than reading holes.
func withoutBytes(n *pb.Inode) *pb.Inode {
	return &pb.Inode{
		Ino: n.Ino, Mode: n.Mode, Uid: n.Uid, Gid: n.Gid, Nlink: n.Nlink, Size: n.Size, Allocated: n.Allocated,
		Atime: n.Atime, Mtime: n.Mtime, Ctime: n.Ctime, Replication: n.Replication, BlockSize: n.BlockSize,
		DataVersion: n.DataVersion, LostVersion: n.LostVersion, Unsynced: n.Unsynced,
		AccessAcl: n.AccessAcl, HasXattrs: n.HasXattrs, Spilled: true,
	}
}
