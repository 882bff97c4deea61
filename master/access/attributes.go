package access

import (
	"cmp"
	"fmt"
	"syscall"
	"time"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

// A restricted client may be root on its own machine. Nothing that it stores may
// make it root on another: no device nodes, capabilities or set-id bits of others.

// tolerance is how far a time may be from the present and still pass for it.
const tolerance = int64(5 * time.Minute)

var (
	errDevice      = fmt.Errorf("device nodes need the cluster key: %w", syscall.EPERM)
	errCapability  = fmt.Errorf("file capabilities need the cluster key: %w", syscall.EPERM)
	errReplication = fmt.Errorf("the replication of the credential's directory is a limit that needs the cluster key to change or exceed: %w", syscall.EPERM)
)

func near(t, now int64) bool { return now-tolerance <= t && t <= now+tolerance }

// plausible returns t, unless that is too far from now.
func plausible(t, now int64) int64 {
	if near(t, now) {
		return t
	}
	return now
}

func isDevice(mode uint32) bool {
	return mode&syscall.S_IFMT == syscall.S_IFCHR || mode&syscall.S_IFMT == syscall.S_IFBLK
}

// tame takes the set-id bits from a mode for n, unless they are the user's own to
// give. They are dropped and not refused, since a chmod may come with a file's bytes.
func (r *Rules) tame(n *pb.Inode, mode *uint32) {
	if mode != nil && !posix.IsDir(n) && (!r.ordinary() || !r.owns(n)) {
		*mode &^= posix.SetID
	}
}

// mayReplicate allows the copies that n has, or that the root has: quotas count a
// byte once, however many there are.
func (r *Rules) mayReplicate(ns *namespace.Tx, n *pb.Inode, copies uint32) error {
	if copies <= n.Replication {
		return nil
	}
	if root, err := ns.Peek(r.Root); err != nil || copies > root.Replication {
		return errReplication
	}
	return nil
}

func (r *Rules) create(ns *namespace.Tx, req *pb.Create) error {
	dir, err := r.open(ns, req.Dir, 0)
	if err != nil {
		return err
	}
	// A character device with no number is a whiteout, and opens nothing.
	if isDevice(req.Mode) && (req.Mode&syscall.S_IFMT != syscall.S_IFCHR || req.Rdev != 0) {
		return errDevice
	}
	r.tame(&pb.Inode{Mode: req.Mode, Uid: r.User.GetUid()}, &req.Mode)
	return r.mayReplicate(ns, dir, req.Replication)
}

// mayChange has the rules for attributes that bind even a privileged caller.
func (r *Rules) mayChange(ns *namespace.Tx, n *pb.Inode, change *pb.AttrChange) error {
	if change == nil {
		return nil
	}
	r.tame(n, change.Mode)
	switch {
	case isDevice(n.Mode) && n.Rdev != 0:
		return errDevice
	case change.Replication == nil:
		return nil
	case n.Ino == r.Root && *change.Replication != n.Replication:
		return errReplication
	}
	return r.mayReplicate(ns, n, *change.Replication)
}

// setAttr takes the time by the client's clock.
func (r *Rules) setAttr(ns *namespace.Tx, req *pb.SetAttr, sent int64) error {
	n, err := r.open(ns, req.Ino, 0)
	if err == nil {
		err = r.mayChange(ns, n, req.Change)
	}
	if err != nil || r.owns(n) {
		return err
	}
	change := req.Change
	if change != nil && !onlyTouches(change, sent) {
		return syscall.EPERM
	}
	if err := r.mayUse(n, posix.Write); err != nil {
		return err
	}
	// Any writer may truncate and touch, which ns cannot tell from setting times.
	if ns.Caller = (&pb.Caller{Checked: true}); change != nil {
		for _, t := range []*int64{change.Atime, change.Mtime} {
			if t != nil {
				*t = ns.Now
			}
		}
	}
	return nil
}

func onlyTouches(change *pb.AttrChange, now int64) bool {
	return change.Mode == nil && onlyModeAndTimes(change) &&
		(change.Atime == nil || near(*change.Atime, now)) && (change.Mtime == nil || near(*change.Mtime, now))
}

func onlyModeAndTimes(change *pb.AttrChange) bool {
	return change.Uid == nil && change.Gid == nil && change.Replication == nil && change.BlockSize == nil
}

// commit checks the attributes that come with the bytes, which ns takes on trust.
func (r *Rules) commit(ns *namespace.Tx, req *pb.Commit) error {
	n, err := r.open(ns, req.Ino, posix.Write)
	if err != nil {
		return err
	}
	if err := cmp.Or(r.mayChange(ns, n, req.Change), r.mayUseBlocks(ns, n, req.Extents)); err != nil {
		return err
	}
	req.Ctime = plausible(req.Ctime, ns.Now)
	switch change := req.Change; {
	case change == nil || !r.ordinary():
	case r.owns(n):
		trial := &pb.Inode{Mode: n.Mode, Uid: n.Uid, Gid: n.Gid, Replication: n.Replication, BlockSize: n.BlockSize}
		if err = posix.SetAttr(r.User, trial, change, 0); err == nil && change.Mode != nil {
			*change.Mode = trial.Mode
		}
	case !onlyModeAndTimes(change) || change.Mode != nil && (*change.Mode^n.Mode)&0o1777 != 0:
		err = syscall.EPERM
	default:
		// Every commit repeats the mode and the times.
		req.Change = &pb.AttrChange{Mtime: new(plausible(change.GetMtime(), ns.Now))}
	}
	return err
}

// mayUseBlocks keeps a file from getting its copies by way of its blocks.
func (r *Rules) mayUseBlocks(ns *namespace.Tx, n *pb.Inode, extents []*pb.Extent) error {
	for i, e := range extents {
		if i > 0 && e.Block == extents[i-1].Block {
			continue
		}
		b := ledger.Load(ns.KV, e.Block)
		if b.GetOwner() == 0 {
			break // the commit fails for that, in a way that has the bytes written again
		}
		if err := r.mayReplicate(ns, n, b.Replication); err != nil {
			return err
		}
	}
	return nil
}

func (r *Rules) setXattr(ns *namespace.Tx, req *pb.SetXattr) error {
	n, err := r.open(ns, req.Ino, 0)
	switch {
	case err != nil:
		return err
	case isDevice(n.Mode) && n.Rdev != 0:
		return errDevice
	case string(req.Name) == posix.Capabilities && !req.Remove:
		return errCapability
	case string(req.Name) == posix.AccessACL:
		r.tame(n, &n.Mode) // it is a chmod by other means
	}
	return nil
}
