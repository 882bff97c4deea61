package bridge

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/dfs/dfs/client/vfs"
)

const (
	// mappingPeriod is how soon a mapping sees what another client has committed.
	mappingPeriod = 500 * time.Millisecond
	// replyPatience bounds the wait for the kernel to take in a reply.
	replyPatience = time.Second
)

// node is an inode that the kernel knows. The bridge's mutex guards it.
type node struct {
	lookups uint64
	// unsettled is set while a reply may be on its way that would undo an
	// invalidation, to the time at which its attributes have expired anyway.
	unsettled time.Time

	// hasPages says that the kernel may have pages, which are no older than version
	// unless a write went past them.
	hasPages, bypassed bool
	version            uint64
	// dropping is closed when the pages are gone.
	dropping chan struct{}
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

// remember counts a lookup, and reports whether the attributes may be cached.
func (b *Bridge) remember(a *vfs.Attr) (n *node, cacheable bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if n = b.nodes[a.Ino]; n == nil {
		n = new(node)
		b.nodes[a.Ino] = n
	}
	n.lookups++
	return n, n.pagesCurrent(a)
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
	for began := time.Now(); time.Since(began) < replyPatience; time.Sleep(200 * time.Microsecond) {
		b.mu.Lock()
		n := b.nodes[ino]
		settled := n == nil || time.Now().After(n.unsettled)
		b.mu.Unlock()
		// If the kernel lacks an inode that it has not forgotten, either the reply that
		// introduces it or the FORGET is still on its way.
		if n == nil || settled && !errors.Is(b.conn.InvalidateAttrs(b.nodeID(ino)), syscall.ENOENT) {
			return
		}
	}
}

// refreshPages returns once the kernel has no pages older than the attributes.
// Dropping them waits for reads and writes in flight, so recalls never do it.
func (b *Bridge) refreshPages(ctx context.Context, a *vfs.Attr) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := b.nodes[a.Ino]
	for n != nil && !n.pagesCurrent(a) {
		cancelled := ctx.Done()
		if dropping := n.dropping; dropping != nil {
			b.mu.Unlock()
			select {
			case <-dropping:
			case <-cancelled:
			}
			if b.mu.Lock(); ctx.Err() != nil {
				return ctx.Err()
			}
			continue
		}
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
	return nil
}

// watchMappings drops the stale pages of open files, since a mapping reads them
// without asking for attributes. Under a lease this costs no call.
func (b *Bridge) watchMappings() {
	ticker := time.NewTicker(mappingPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-b.ctx.Done():
			return
		case <-ticker.C:
		}
		paged := map[uint64]bool{}
		b.mu.Lock()
		for _, h := range b.handles {
			if h.node.hasPages {
				paged[h.file.Ino()] = true
			}
		}
		b.mu.Unlock()
		for ino := range paged {
			if a, err := b.fs.PeekAttr(b.ctx, ino); err == nil {
				_ = b.refreshPages(b.ctx, &a) // fails only when the mount is going
			}
		}
	}
}
