package vfs

import (
	"fmt"
	"syscall"
)

// maxRecentChanges covers what a master answers while its disk stalls for seconds.
const maxRecentChanges = 1 << 18

var errRolledBack = fmt.Errorf("a power cut of the masters undid a change that was not yet synced: %w", syscall.EIO)

// recentChanges knows which inodes a power cut of all masters set back. A program
// that outlives the cut must not be told that they are synced, nor publish them.
type recentChanges struct {
	ring  []loggedChange
	count uint64
	// undone has the inodes that lost a change, until a call has reported that.
	undone     map[uint64]bool
	rolledBack signal
}

type loggedChange struct{ ino, index uint64 }

// note records that the entry of the master's log at index may have changed an inode.
func (r *recentChanges) note(ino, index uint64) {
	if len(r.ring) < maxRecentChanges {
		r.ring = append(r.ring, loggedChange{})
	}
	r.ring[r.count%maxRecentChanges] = loggedChange{ino, index}
	r.count++
}

// rollBack learns that the log is gone after kept.
func (r *recentChanges) rollBack(kept uint64) {
	if r.undone == nil || len(r.undone) > maxRecentChanges {
		r.undone = map[uint64]bool{}
	}
	for _, change := range r.ring {
		if change.index > kept {
			r.undone[change.ino] = true
		}
	}
	r.ring, r.count = nil, 0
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
