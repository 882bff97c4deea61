package bridge

import (
	"context"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// A listing brings attributes, which most programs want next. But those like git, which
// stat every file first, need only the names, and the kernel can keep these in pages.
//
// By itself the kernel notices only local changes and a new mtime, which can be set back.
// So one handle at a time may use the pages, and they are dropped if the directory has
// changed: at the opening, before the reply that completes them, and in a recall.

// keptListing is the state of a directory's pages. The bridge's mutex guards it.
type keptListing struct {
	// lookups counts those in the directory since its last opening, but not the opener's.
	lookups, opener uint32
	// user is the handle that may fill and read the pages, which hold this revision or none.
	user     *handle
	revision uint64
}

func (b *Bridge) noteLookup(dir uint64, thread uint32) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if n := b.nodes[dir]; n != nil && n.kept.opener != thread {
		n.kept.lookups++
	}
}

// keepListing returns the flags for a directory that is being opened.
func (b *Bridge) keepListing(ctx context.Context, h *handle, thread uint32) (flags uint32) {
	b.mu.Lock()
	k := &h.node.kept
	lookups, old, wanted := k.lookups, k.revision, k.lookups > 0 && k.user == nil
	if k.lookups, k.opener = 0, thread; wanted {
		k.user = h // first, so that a recall of the promise sees it
	}
	b.mu.Unlock()
	if !wanted {
		return fuse.FOPEN_KEEP_CACHE
	}
	revision := b.fs.PromiseListing(h.file.Ino(), 2*uint64(lookups))
	usable := revision != 0 && (old == 0 || old == revision || b.dropListing(ctx, h) == nil)
	b.mu.Lock()
	defer b.mu.Unlock()
	if !usable {
		k.user = nil
		return fuse.FOPEN_KEEP_CACHE
	}
	k.revision = revision
	return fuse.FOPEN_KEEP_CACHE | fuse.FOPEN_CACHE_DIR
}

// completeListing comes before an empty reply, after which the kernel trusts its pages.
func (b *Bridge) completeListing(ctx context.Context, h *handle) error {
	b.mu.Lock()
	k := h.node.kept
	b.mu.Unlock()
	if k.user != h || b.fs.PromiseListing(h.file.Ino(), anyLength) == k.revision {
		return nil
	}
	return b.dropListing(ctx, h)
}

const anyLength = ^uint64(0)

func (b *Bridge) dropListing(ctx context.Context, h *handle) error {
	ctx.Done() // passes the reading on
	return b.conn.InvalidatePages(b.nodeID(h.file.Ino()))
}

// withdrawListing is for recalls, so it waits only so long. A reader has the page locked
// while it copies to its buffer, which may be a mapping that waits for this very mount.
func (b *Bridge) withdrawListing(nodeID uint64) error {
	dropped := make(chan error, 1)
	go func() { dropped <- b.conn.InvalidatePages(nodeID) }()
	select {
	case err := <-dropped:
		return err
	case <-time.After(replyPatience):
		return nil
	}
}
