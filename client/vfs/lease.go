package vfs

import (
	"slices"
	"syscall"
	"time"

	"github.com/dfs/dfs/proto/pb"
)

// maxReleasedFiles bounds what the recall of a directory waits for.
const maxReleasedFiles = 4096

// holder is the FS as its session sees it.
type holder struct{ *FS }

func (h holder) Recall(r *pb.Recall) {
	h.meters.recalls.Add(1)
	h.mu.Lock()
	defer h.mu.Unlock()
	n := h.inodes[r.Ino]
	if n == nil {
		h.session.Return(&pb.Return{Ino: r.Ino, Stamp: r.Stamp}, true)
		return
	}
	n.stamp, n.recalled = r.Stamp, true
	h.release(n, r.Keep)
}

// releaseFiles gives up the files of a recalled directory. Their leases save nothing
// without its names, and whoever changes the directory is likely to recall them next.
func (v *FS) releaseFiles(d *directory) {
	var files []*inode
	for _, e := range d.names {
		if n := v.inodes[e.Ino]; n != nil && e.Type != syscall.S_IFDIR && n.users == 0 {
			files = append(files, n)
		}
	}
	for _, n := range files {
		v.giveUp(n)
	}
}

// release lowers the hold on n to keep, once nothing depends on it any more.
func (v *FS) release(n *inode, keep pb.Level) {
	if n.releasing {
		n.keep = min(n.keep, keep)
		return
	}
	n.releasing, n.keep = true, keep
	withFiles := n.recalled && n.dir != nil && len(n.dir.names) <= maxReleasedFiles
	if n.dirty == nil && !withFiles && (keep >= pb.Level_READ || max(n.attrsUntil, n.namesUntil) <= v.session.Now()) {
		v.handBack(n)
		return
	}
	v.spawn(func() {
		if withFiles && n.dir != nil {
			v.releaseFiles(n.dir)
			v.releaseAhead(n)
		}
		for v.ctx.Err() == nil {
			if n.dirty != nil {
				_ = v.flush(v.ctx, n, false) // open files report the failure
			} else if n.keep >= pb.Level_READ || !v.withdraw(n) {
				v.handBack(n)
				return
			}
		}
	})
}

// withdraw takes back what the kernel was promised about n. It reports whether
// there was anything, in which case it released the mutex.
func (v *FS) withdraw(n *inode) bool {
	now := v.session.Now()
	attrs, names := n.attrsUntil > now, n.namesUntil-now
	if !attrs && names <= 0 {
		return false
	}
	promises, kernel := n.promises, v.kernel
	v.unlocked(func() {
		if attrs {
			kernel.InvalidateAttrs(n.ino)
		}
		time.Sleep(now + names - v.session.Now())
	})
	// Only now, so that a second caller does not think that it is done.
	if n.promises == promises {
		n.attrsUntil = 0
	}
	return true
}

func (v *FS) handBack(n *inode) {
	v.lower(n, n.keep)
	v.session.Return(&pb.Return{Ino: n.ino, Stamp: n.stamp, Keep: n.level, Locks: n.locks.handOver()}, n.recalled)
	n.releasing, n.recalled = false, false
	v.settle(n)
}

// lower drops what the hold no longer covers. An inode in use stays pinned.
func (v *FS) lower(n *inode, keep pb.Level) {
	if keep < pb.Level_READ {
		keep = pb.Level_NONE
		if n.users > 0 {
			keep = pb.Level_PIN
		}
		v.dropNames(n)
		v.keepXattrs(n, nil)
	}
	n.level = min(n.level, keep)
	v.tails.Remove(n.ino)
	n.changed.broadcast()
}

// Suspend keeps only what open files depend on. It returns once the kernel has
// forgotten the rest, since the master will not recall that.
func (h holder) Suspend() (claims []*pb.Claim) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var promised []*inode
	for _, n := range h.inodes {
		if max(n.attrsUntil, n.namesUntil) > h.session.Now() {
			promised = append(promised, n)
		}
	}
	for _, n := range promised {
		h.withdraw(n)
	}
	for _, n := range h.inodes {
		n.locks.handOver()
		if n.dirty == nil {
			h.lower(n, pb.Level_NONE)
		}
		if n.level > pb.Level_NONE {
			claims = append(claims, &pb.Claim{Ino: n.ino, Level: n.level, Locks: n.locks.table.Proto()})
		}
		h.settle(n)
	}
	return claims
}

func (h holder) Resume(claims []*pb.Claim, w *pb.Welcome) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if w.RolledBack {
		h.log.Error("the master lost changes that it had answered; files open for writing now fail")
		h.changes.rollBack(w.Kept)
	}
	h.blocks.ForgetTokens()
	slices.Sort(w.LostLeases)
	slices.Sort(w.LostLocks)
	for _, claim := range claims {
		n := h.enter(claim.Ino)
		n.stamp = w.Stamp
		_, lostLease := slices.BinarySearch(w.LostLeases, n.ino)
		_, lostLocks := slices.BinarySearch(w.LostLocks, n.ino)
		if lostLocks {
			n.locks.table, n.locks.atMaster = nil, false
		}
		if lostLease || lostLocks || w.RolledBack && n.open.wasWritten() {
			h.poison(n)
		}
		if n.level < claim.Level {
			h.session.Return(&pb.Return{Ino: n.ino, Stamp: n.stamp, Keep: n.level}, false)
		}
		h.settle(n)
	}
}

// poison makes the open files of n fail for good: another client took over what
// they relied on, and anything more that they wrote could undo its work.
func (v *FS) poison(n *inode) {
	v.log.WithField("inode", n.ino).Error("lost a lock or unsaved data while out of touch with the master")
	v.discard(n, syscall.EIO)
	if n.open != nil {
		n.open.poisonings++
		n.open.poisoned.broadcast()
	}
	n.level = min(n.level, pb.Level_PIN)
	v.release(n, pb.Level_NONE)
}
