package bridge

import (
	"errors"
	"syscall"
	"time"

	"github.com/dfs/dfs/client/vfs"
)

const (
	// replyPatience bounds the wait for the kernel to take in a reply.
	replyPatience = time.Second
	// replyPoll is how often that wait looks.
	replyPoll = 200 * time.Microsecond
)

// node is an inode that the kernel knows. The bridge's mutex guards it.
type node struct {
	lookups uint64
	// place stands for the name under which the kernel last heard of it, and moved
	// is when that last changed by the doing of another client.
	place uint64
	moved time.Time
	// unsettled is set while a reply may be on its way that would undo an
	// invalidation, to the time at which its attributes have expired anyway.
	unsettled time.Time

	// hasPages says that the kernel may have pages, which are no older than version
	// unless a write went past them.
	hasPages, bypassed bool
	version            uint64
	// dropping is closed when the pages are gone.
	dropping chan struct{}

	// told is the last attributes that the kernel was given. Since then it may have
	// resized the file by itself, to extended at most.
	told     summary
	resized  bool
	extended uint64
	// grew says that another client made the file longer, and only replies have said so.
	grew bool
	// asking counts the GETATTRs under way, and asked is when the latest ended.
	asking int
	asked  time.Time
	// news is a reply with another client's changes, which an invalidation would void.
	news delivery

	kept keptListing
}

// remember counts a lookup, and reports whether the attributes may be cached.
func (b *Bridge) remember(a *vfs.Attr, place uint64, thread uint32) (n *node, cacheable bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if n = b.nodes[a.Ino]; n == nil {
		n = &node{told: summaryOf(a)}
		b.nodes[a.Ino] = n
	}
	n.lookups++
	n.foundAt(place)
	news := n.tell(a, thread)
	return n, n.pagesCurrent(a) && !news
}

// Forget implements fuse.RawFileSystem.
func (b *Bridge) Forget(nodeID, lookups uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if n := b.nodes[nodeID]; n != nil {
		if n.lookups -= min(lookups, n.lookups); n.lookups == 0 {
			delete(b.nodes, nodeID)
		}
	}
}

// Knows implements vfs.Kernel.
func (b *Bridge) Knows(ino uint64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.nodes[ino] != nil
}

// InvalidateAttrs implements vfs.Kernel.
func (b *Bridge) InvalidateAttrs(ino uint64) {
	for began := time.Now(); time.Since(began) < replyPatience; time.Sleep(replyPoll) {
		b.mu.Lock()
		n := b.nodes[ino]
		settled := n == nil || time.Now().After(n.unsettled)
		invalidate := b.conn.InvalidateAttrs
		if n != nil && n.kept.user != nil {
			invalidate = b.withdrawListing
		}
		b.mu.Unlock()
		// If the kernel lacks an inode that it has not forgotten, either the reply that
		// introduces it or the FORGET is still on its way.
		if n == nil || settled && !errors.Is(invalidate(b.nodeID(ino)), syscall.ENOENT) {
			return
		}
	}
}
