package bridge

import (
	"os"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

// Under a credential for one user, a call must pass twice: the kernel checks the
// local user, and dfs the credential's. New files belong to the latter.

// swap exchanges two ids. The zero value changes nothing.
type swap struct{ a, b uint32 }

func (s swap) of(id uint32) uint32 {
	switch id {
	case s.a:
		return s.b
	case s.b:
		return s.a
	}
	return id
}

// identity is the credential's user, if there is one.
type identity struct {
	user *pb.Caller
	// uids and gids lead from the cluster's ids to the local ones, and back.
	uids, gids swap
}

// newIdentity shows the user's files as those of whoever mounts, whom the kernel
// would otherwise keep out of them. Root needs no such help.
func newIdentity(user *pb.Caller) identity {
	id := identity{user: user}
	if user != nil && os.Geteuid() != 0 {
		id.uids, id.gids = swap{user.Uid, uint32(os.Geteuid())}, swap{user.Gid, uint32(os.Getegid())}
	}
	return id
}

// callerOf relies on default_permissions: the kernel has checked the request.
func (id identity) callerOf(h *fuse.InHeader) *pb.Caller {
	if id.user != nil {
		return id.user
	}
	return &pb.Caller{Uid: h.Uid, Gid: h.Gid, Checked: true}
}

// newMode keeps other local users from making a program that runs as the credential's.
func (id identity) newMode(h *fuse.InHeader, mode uint32) uint32 {
	if id.user != nil && h.Uid != 0 && id.uids.of(h.Uid) != id.user.Uid && mode&syscall.S_IFMT != syscall.S_IFDIR {
		return mode &^ posix.SetID
	}
	return mode
}
