package vfs

import (
	"time"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

const (
	housekeepingPeriod = 250 * time.Millisecond
	// maxDirtyAge is how long a change stays buffered before it is committed.
	maxDirtyAge = 750 * time.Millisecond

	// The bounds of the metadata caches, which take about 200 MiB when full.
	maxInodes  = 200_000
	maxNames   = 300_000
	maxExtents = 1_000_000
)

func (v *FS) overfull() bool {
	return len(v.inodes) > maxInodes || v.names > maxNames || v.extents > maxExtents
}

func (v *FS) keepHouse() {
	ticker := time.NewTicker(housekeepingPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-v.ctx.Done():
			return
		case <-ticker.C:
		case <-v.chores:
		}
		v.mu.Lock()
		for n := range v.dirty {
			if v.session.Now()-n.dirty.since > maxDirtyAge {
				v.flushInBackground(n, true)
			}
		}
		v.releaseUnlinked()
		v.evict()
		v.mu.Unlock()
	}
}

// releaseUnlinked lets the master free what has neither names nor users.
func (v *FS) releaseUnlinked() {
	unlinked := v.unlinked
	v.unlinked = nil
	kept := map[*inode]bool{}
	for _, n := range unlinked {
		switch {
		case n.users > 0 || n.level == pb.Level_NONE || n.stored.Nlink > 0 || kept[n]:
		case v.kernel != nil && !posix.IsRegular(n.stored) && v.kernel.Knows(n.ino):
			// Working directories and FIFOs are in use without having been opened here.
			v.unlinked, kept[n] = append(v.unlinked, n), true
		default:
			v.giveUp(n)
		}
	}
}

// evict gives up the least recently used inodes until the caches fit again.
func (v *FS) evict() {
	for range len(v.inodes) {
		n := v.recent.newer
		if !v.overfull() || n == &v.recent || v.ctx.Err() != nil {
			return
		}
		v.touch(n)
		if v.extents > maxExtents {
			v.dropBytes(n)
		}
		if n.users == 0 || n.dir != nil {
			v.giveUp(n)
		}
	}
}

// giveUp releases n, and spares the goroutine that release would need for the kernel.
func (v *FS) giveUp(n *inode) {
	if n.namesUntil <= v.session.Now() && n.attrsUntil > v.session.Now() {
		v.withdraw(n)
	}
	if v.inodes[n.ino] == n && (n.users == 0 || n.dir != nil) {
		v.release(n, pb.Level_NONE)
	}
}
