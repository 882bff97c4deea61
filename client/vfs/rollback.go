package vfs

import (
	"fmt"
	"syscall"
)

// maxRecentChanges is far more than a master answers between two syncs of its log.
const maxRecentChanges = 8192

var errRolledBack = fmt.Errorf("a power cut of the masters undid a change that was not yet synced: %w", syscall.EIO)

// recentChanges knows which inodes a power cut of all masters set back. A program
// that outlives the cut must not be told that they are synced, nor publish them.
type recentChanges struct {
	ring  [maxRecentChanges]struct{ ino, index uint64 }
	count uint64
	// undone has the inodes that lost a change, until a call has reported that.
	undone     map[uint64]bool
	rolledBack signal
}

// note records that the entry of the master's log at index may have changed an inode.
func (r *recentChanges) note(ino, index uint64) {
	slot := &r.ring[r.count%maxRecentChanges]
	slot.ino, slot.index = ino, index
	r.count++
}

// rollBack learns that the log is gone after kept.
func (r *recentChanges) rollBack(kept uint64) {
	if r.undone == nil || len(r.undone) > maxRecentChanges {
		r.undone = map[uint64]bool{}
	}
	for _, change := range &r.ring {
		if change.index > kept {
			r.undone[change.ino] = true
		}
	}
	clear(r.ring[:])
	r.rolledBack.broadcast()
}

// report fails once for an inode that lost a change.
func (r *recentChanges) report(ino uint64) error {
	if !r.undone[ino] {
		return nil
	}
	delete(r.undone, ino)
	return errRolledBack
}
