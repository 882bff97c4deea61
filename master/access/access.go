// Package access decides what a session with a restricted credential may do. It
// believes nothing that the client says, and refuses whatever it does not know.
// Like package namespace, it does no I/O of its own.
package access

import (
	"slices"
	"syscall"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

// Rules are the restrictions of one session.
type Rules struct {
	// Root is the directory that the session cannot leave.
	Root     uint64
	ReadOnly bool
	// User, if set, is the caller of every request.
	User *pb.Caller
	// Holds reports whether the session has an inode pinned or leased.
	Holds func(ino uint64) bool
}

// errOutside is also the error for an inode that does not exist, so it gives nothing away.
const errOutside = syscall.ESTALE

// ordinary reports whether modes and ACLs bind the session.
func (r *Rules) ordinary() bool { return r.User != nil && r.User.Uid != 0 }

func (r *Rules) owns(n *pb.Inode) bool { return !r.ordinary() || n.Uid == r.User.Uid }

// mayUse checks access through an open file. Opens need not reach the master, so
// each use is checked, and an owner passes whatever the mode: programs write to
// files that they made read-only, and an owner could change the mode anyway.
func (r *Rules) mayUse(n *pb.Inode, want uint32) error {
	switch {
	case want&posix.Write != 0 && r.ReadOnly:
		return syscall.EROFS
	case r.owns(n):
		return nil
	}
	return posix.Access(r.User, n, want)
}

// open returns an inode that the session can reach, and use in the wanted way.
func (r *Rules) open(ns *namespace.Tx, ino uint64, want uint32) (*pb.Inode, error) {
	n, err := ns.Inode(ino)
	if err == nil {
		err = r.reach(ns, n)
	}
	if err != nil || want == 0 {
		return n, err
	}
	return n, r.mayUse(n, want)
}

// Reach checks that the session could have come to these inodes by a path.
func (r *Rules) Reach(ns *namespace.Tx, inos ...uint64) error {
	for _, ino := range inos {
		if _, err := r.open(ns, ino, 0); err != nil {
			return err
		}
	}
	return nil
}

// reach wants a name of n below the root, with search permission all the way. What
// a session already holds needs no permission, like an open file or a working directory.
// An inode in a snapshot is judged by where it was then, and by the permissions of then.
func (r *Rules) reach(ns *namespace.Tx, n *pb.Inode) error {
	switch {
	case posix.Live(n.Ino) == r.Root, r.Root == posix.RootIno && !r.ordinary():
		return nil
	case posix.IsSnapshotsDir(n.Ino):
		n = &pb.Inode{Parent: posix.Live(n.Ino)} // as good as an entry of that directory
	case posix.Frozen(n.Ino) && n.Nlink == 0:
		return errOutside
	}
	search := r.ordinary() && (posix.Frozen(n.Ino) || !r.Holds(n.Ino))
	if slices.Contains(n.LastAncestors, r.Root) && (!search || r.owns(n)) {
		return nil
	}
	c := climber{Rules: r, ns: ns, search: search}
	if n.SpilledParents > 0 {
		c.tried = map[uint64]bool{}
	}
	for parent := range ns.Parents(n) {
		if c.from(parent) {
			return nil
		}
	}
	if c.denied {
		return syscall.EACCES
	}
	return errOutside
}

// climber looks for a way up to the root.
type climber struct {
	*Rules
	ns     *namespace.Tx
	search bool
	// denied says that there is a way, but that the user may not take it.
	denied bool
	// tried keeps a file with thousands of names from costing as many whole walks.
	tried map[uint64]bool
}

func (c *climber) from(start uint64) bool {
	open := true
	for dir := range c.ns.Upwards(start) {
		if c.tried[dir.Ino] {
			return false
		}
		if open && c.tried != nil {
			c.tried[dir.Ino] = true
		}
		open = open && (!c.search || posix.Access(c.User, dir, posix.Execute) == nil)
		if posix.Live(dir.Ino) == c.Root || !open && c.denied {
			c.denied = c.denied || !open
			return open
		}
	}
	return false
}

// MayHold checks a pin or a write lease that the session says it has.
func (r *Rules) MayHold(ns *namespace.Tx, ino uint64, level pb.Level) error {
	if level != pb.Level_WRITE {
		return r.Reach(ns, ino)
	}
	n, err := r.open(ns, ino, posix.Write)
	if err != nil {
		return err
	}
	return posix.CheckRegular(n)
}

// MayLock checks locks as open(2) would the descriptors that they need.
func (r *Rules) MayLock(ns *namespace.Tx, ino uint64, locks ...*pb.Lock) error {
	n, err := r.open(ns, ino, 0)
	for _, l := range locks {
		switch {
		case err != nil:
			return err
		case l.GetType() == pb.Lock_UNLOCK:
		case l.GetType() == pb.Lock_EXCLUSIVE && !l.GetFlock():
			err = r.mayUse(n, posix.Write)
		case r.mayUse(n, posix.Write) != nil:
			err = r.mayUse(n, posix.Read)
		}
	}
	return err
}
