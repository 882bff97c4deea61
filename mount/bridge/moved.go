package bridge

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/proto/pb"
)

// For a rename, the kernel looks up both names. If another client makes the same
// rename in between, both lead to one inode, and the kernel reports success without
// asking us. Two workers would then both believe that they had claimed a job.
//
// So a thread that is renaming gets an inode that has just moved under an alias: a
// node id of its own, with no timeouts. The kernel then leaves the verdict to us.

// aliasIDs is the end of the aliases' node ids. Inode numbers start from the clock, far above.
const aliasIDs = 1 << 32

func isAlias(nodeID uint64) bool { return nodeID > 1 && nodeID < aliasIDs }

type alias struct {
	ino    uint64
	thread uint32
	given  time.Time
	// passed says that it turned out to be a directory on the way.
	passed bool
}

// aliases has the latest ones. The bridge's mutex guards it.
type aliases struct {
	ring  [256]alias
	count uint64
}

func (s *aliases) at(nodeID uint64) *alias { return &s.ring[nodeID%uint64(len(s.ring))] }

func (s *aliases) newest() uint64 { return 2 + s.count%(aliasIDs-2) }

// of returns those that the thread's present call may have got.
func (s *aliases) of(thread uint32) (list []alias) {
	if time.Since(s.at(s.newest()).given) > replyPatience {
		return nil
	}
	for _, a := range &s.ring {
		if a.thread == thread && time.Since(a.given) < replyPatience {
			list = append(list, a)
		}
	}
	return list
}

var nameSeed = maphash.MakeSeed()

func placeOf(dir uint64, name string) uint64 { return maphash.String(nameSeed, name) ^ dir }

// foundAt notes a name under which the kernel hears of the inode.
func (n *node) foundAt(place uint64) {
	if n.place != place && n.place != 0 {
		n.moved = time.Now()
	}
	n.place = place
}

// aliasFor returns a node id for the result of a lookup, or zero if it needs no alias.
func (b *Bridge) aliasFor(a *vfs.Attr, place uint64, thread uint32) uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := b.nodes[a.Ino]
	if n == nil || a.Nlink > 1 && !a.IsDir() {
		return 0
	}
	if n.foundAt(place); n.moved.IsZero() || time.Since(n.moved) > replyPatience ||
		a.IsDir() && slices.ContainsFunc(b.aliases.of(thread), func(old alias) bool { return old.passed }) {
		return 0
	}
	b.mu.Unlock()
	renaming := isCalling(thread, renameCalls)
	if b.mu.Lock(); !renaming {
		return 0
	}
	b.aliases.count++
	*b.aliases.at(b.aliases.newest()) = alias{ino: a.Ino, thread: thread, given: time.Now()}
	return b.aliases.newest()
}

// passAlias notes that a path leads through an alias. The walk must start again
// without one, or the kernel would not learn of the change to the directory.
func (b *Bridge) passAlias(nodeID uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.aliases.at(nodeID).passed = true
}

func (b *Bridge) aliased(nodeID uint64) uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.aliases.at(nodeID).ino
}

// noteRenamed follows a rename that the kernel knows of, except for its effect on
// the inodes behind aliases.
func (b *Bridge) noteRenamed(entries []*pb.Entry, thread uint32) {
	var listed []uint64 // whose kept listings have an old ".."
	b.mu.Lock()
	for _, e := range entries {
		if n := b.nodes[e.Ino]; n != nil {
			if n.place = placeOf(e.Dir, string(e.Name)); n.kept.user != nil {
				listed = append(listed, e.Ino)
			}
		}
	}
	hidden := b.aliases.of(thread)
	b.mu.Unlock()
	for _, ino := range listed {
		b.InvalidateAttrs(ino)
	}
	for _, a := range hidden {
		_ = b.conn.InvalidateAttrs(a.ino) // the kernel may have forgotten it
	}
}
