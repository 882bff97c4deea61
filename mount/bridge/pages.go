package bridge

import (
	"cmp"
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/dfs/dfs/client/vfs"
)

// The kernel ignores the attributes in a reply if any invalidation or other reply came
// after the request, and a read then goes on with the old size. We cannot tell when
// that happens, so a greater size is set directly before a read relies on it.
//
// Other news can only travel in a reply, so we precede none by an invalidation. The
// kernel drops the pages by itself when it sees another size or mtime, and they are
// dropped again, for certain, before the attributes next get a timeout.

// deliveryTime is how long a thread may take to wake up and take in a reply.
const deliveryTime = 40 * time.Millisecond

// summary is the attributes that the kernel acts on.
type summary struct {
	size    uint64
	rights  rights
	mtime   int64
	version uint64
}

type rights struct{ mode, uid, gid uint32 }

func summaryOf(a *vfs.Attr) summary {
	return summary{a.Size, rights{a.Mode, a.UID, a.GID}, a.Mtime, a.BytesVersion}
}

// delivery is a reply on its way to a thread.
type delivery struct {
	thread uint32
	until  time.Time
}

// heardFrom ends the delivery if this is its thread's next request.
func (d *delivery) heardFrom(thread uint32) {
	if d.thread == thread {
		*d = delivery{}
	}
}

func (n *node) record(a *vfs.Attr) { n.told, n.resized, n.extended = summaryOf(a), false, 0 }

// tell notes attributes that go to the kernel. It reports whether they are news: the
// bytes changed behind its back, it needs this reply, and it will drop its pages.
func (n *node) tell(a *vfs.Attr, thread uint32) (news bool) {
	old, fresh := n.told, summaryOf(a)
	needed := n.resized || old.size != fresh.size || old.rights != fresh.rights
	drops := old.mtime != fresh.mtime || old.size != fresh.size && !n.resized
	switch {
	case fresh.size < max(old.size, n.extended): // only a reply can lower the kernel's size
		n.grew = false
	case fresh.size > old.size && old.version != fresh.version:
		n.grew = true
	}
	n.record(a)
	n.news.heardFrom(thread)
	if news = old.version != fresh.version && needed && drops; news {
		n.news = delivery{thread, time.Now().Add(deliveryTime)}
	}
	return news
}

// grow sets the kernel's size, and then drops its stale pages. It releases the mutex meanwhile.
func (b *Bridge) grow(ctx context.Context, n *node, a *vfs.Attr) error {
	ctx.Done() // passes the reading on
	b.mu.Unlock()
	err := b.conn.Grow(b.nodeID(a.Ino), a.Size)
	b.mu.Lock()
	if n.news = (delivery{}); err == nil && n.told.size <= a.Size {
		n.grew = false
	}
	return cmp.Or(err, b.dropStalePages(ctx, n, a))
}

// noteSize notes that a call may have the kernel change its idea of the size.
func (b *Bridge) noteSize(h *handle, size uint64, shrinks bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	h.node.resized = h.node.resized || size > h.node.told.size || shrinks && size < h.node.told.size
	h.node.extended = max(h.node.extended, size)
}

// pagesCurrent reports whether the kernel may read from its pages, given these attributes.
func (n *node) pagesCurrent(a *vfs.Attr) bool {
	if n.dropping != nil {
		return false
	}
	if !n.hasPages {
		n.version, n.bypassed = a.BytesVersion, false
	}
	return n.version == a.BytesVersion && !n.bypassed
}

// refreshPages sees to it that the kernel has no pages older than the attributes once
// it has them, and reports whether they may have a timeout.
func (b *Bridge) refreshPages(ctx context.Context, a *vfs.Attr, in *fuse.GetAttrIn) (cacheable bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := b.nodes[a.Ino]
	if n == nil {
		return true, nil
	}
	if err := b.awaitDrop(ctx, n); err != nil {
		return false, err
	}
	// Only reads and seeks name a handle. They go by the kernel's size, and others by its mode.
	reading := in.Flags()&fuse.FUSE_GETATTR_FH != 0
	newRights := n.told.rights != summaryOf(a).rights
	switch news := n.tell(a, in.Pid); {
	case reading && n.grew && a.Size > 0:
		return false, b.grow(ctx, n, a)
	case news:
		n.pagesCurrent(a) // without pages, the next ones are of this version
		return false, nil
	case !reading && newRights && !n.pagesCurrent(a): // the pages can wait for the next request
		n.news = delivery{in.Pid, time.Now().Add(deliveryTime)}
		return false, nil
	}
	return true, b.dropStalePages(ctx, n, a)
}

// awaitDrop releases the mutex while the pages are being dropped.
func (b *Bridge) awaitDrop(ctx context.Context, n *node) error {
	for n.dropping != nil {
		dropping := n.dropping
		b.mu.Unlock()
		select {
		case <-dropping:
		case <-ctx.Done():
		}
		if b.mu.Lock(); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// dropStalePages releases the mutex while it waits. Dropping pages waits for reads
// and writes in flight, so recalls never do it.
func (b *Bridge) dropStalePages(ctx context.Context, n *node, a *vfs.Attr) error {
	for patience := time.Now().Add(deliveryTime); !n.pagesCurrent(a); {
		ctx.Done() // passes the reading on
		switch {
		case n.dropping != nil:
			if err := b.awaitDrop(ctx, n); err != nil {
				return err
			}
		case time.Now().Before(n.news.until) && time.Now().Before(patience):
			b.mu.Unlock()
			time.Sleep(replyPoll)
			b.mu.Lock()
		default:
			return b.dropPages(n, a)
		}
	}
	return nil
}

func (b *Bridge) dropPages(n *node, a *vfs.Attr) error {
	n.dropping, n.hasPages, n.bypassed, n.version = make(chan struct{}), false, false, a.BytesVersion
	b.mu.Unlock()
	err := b.conn.InvalidatePages(b.nodeID(a.Ino))
	b.mu.Lock()
	close(n.dropping)
	if n.dropping = nil; errors.Is(err, syscall.ENOENT) {
		return nil
	}
	return err
}
