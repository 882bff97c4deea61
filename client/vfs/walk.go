package vfs

import (
	"syscall"
	"time"

	"github.com/dfs/dfs/proto/pb"
)

// Programs that work through a tree would wait for the master, or for another
// client, once for each directory. So both ends look ahead.

const (
	// walkAfter is how many directories in a row make a walk.
	walkAfter = 3
	// walkPause is the longest time between two of them.
	walkPause = 200 * time.Millisecond
	// The next walkWindow directories are listed, and that is checked every walkStep.
	walkWindow = 32
	walkStep   = 8
	// walkEntries bounds the cached entries that one look ahead passes.
	walkEntries = 4096
	// walkPage is the size of the largest directory that is listed ahead.
	walkPage = 1024
)

// streak counts directories that follow each other closely.
type streak struct {
	length int
	last   uint64
	when   time.Duration
}

// extend reports whether the directory continues a walk.
func (s *streak) extend(dir uint64, now time.Duration) bool {
	if now-s.when > walkPause {
		s.length = 0
	} else if dir == s.last {
		return false
	}
	s.length, s.last, s.when = s.length+1, dir, now
	return s.length >= walkAfter
}

// listAhead notes that a program lists n, and lists the directories that a
// depth-first walk comes to next.
func (v *FS) listAhead(caller *pb.Caller, n *inode, missed bool) {
	if n.listedIn == 0 || !v.listings.extend(n.ino, v.session.Now()) || !missed && v.listings.length%walkStep != 0 {
		return
	}
	dirs, entries := walkWindow, walkEntries
	var below func(parent *inode, after uint64)
	below = func(parent *inode, after uint64) {
		if parent.dir == nil {
			return
		}
		parent.dir.listing.Ascend(after+1, func(_ uint64, e *Entry) bool {
			if entries--; e.Type == syscall.S_IFDIR && v.holds(v.inodes[e.Ino], pb.Level_READ) {
				dirs--
				v.startListing(caller, v.inodes[e.Ino])
				below(v.inodes[e.Ino], 0)
			}
			return dirs > 0 && entries > 0
		})
	}
	for after := uint64(0); n != nil && dirs > 0 && entries > 0; n, after = v.inodes[n.listedIn], n.cookie {
		entries--
		below(n, after)
	}
}

func (v *FS) startListing(caller *pb.Caller, n *inode) {
	d := v.directoryOf(n.ino)
	if d.complete || d.listed > 0 || d.coming != nil || n.releasing || n.stored.Children > walkPage {
		return
	}
	over := d.expectPage()
	v.spawn(func() {
		defer over()
		_, _ = v.do(v.ctx, listCall(caller, n.ino, 0)) // the program's own listing meets any error
	})
}

// releaseAhead notes the recall of a directory. If another client is changing one
// after another, the idle ones below and beside it are given up before they are asked for.
func (v *FS) releaseAhead(n *inode) {
	if !v.recalls.extend(n.ino, v.session.Now()) {
		return
	}
	entries := maxReleasedFiles
	var idle []*inode
	var below func(dir *inode)
	below = func(dir *inode) {
		if dir == nil || dir.dir == nil || len(dir.dir.names) > entries {
			return
		}
		entries -= len(dir.dir.names)
		for _, e := range dir.dir.names {
			if child := v.inodes[e.Ino]; child != nil && child != n && child.users == 0 && child.namesUntil <= v.session.Now() {
				idle = append(idle, child)
				below(child)
			}
		}
	}
	below(n)
	below(v.inodes[n.stored.Parent])
	for _, child := range idle {
		v.giveUp(child)
	}
}
