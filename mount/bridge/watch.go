package bridge

import (
	"time"

	"github.com/dfs/dfs/client/vfs"
)

// Mappings, splice and copy_file_range use the kernel's pages and size without asking
// for attributes. So open files are checked from time to time.

// watchPeriod is how soon they see what another client has committed.
const watchPeriod = 500 * time.Millisecond

// noteAsked notes a GETATTR as it begins. The result is for noteAnswered.
func (b *Bridge) noteAsked(ino uint64) *node {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := b.nodes[ino]
	if n != nil {
		n.asking++
	}
	return n
}

func (b *Bridge) noteAnswered(n *node) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if n != nil {
		n.asking--
		n.asked = time.Now()
	}
}

// watchOpenFiles costs no call for a file under a lease.
func (b *Bridge) watchOpenFiles() {
	ticker := time.NewTicker(watchPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-b.ctx.Done():
			return
		case <-ticker.C:
		}
		watched := map[uint64]summary{}
		b.mu.Lock()
		for _, h := range b.handles {
			if h.readable || h.node.hasPages {
				watched[h.file.Ino()] = h.node.told
			}
		}
		b.mu.Unlock()
		for ino, told := range watched {
			if a, err := b.fs.PeekAttr(b.ctx, ino); err == nil {
				b.refreshUnasked(&a, told)
			}
		}
	}
}

// refreshUnasked leaves a file alone while GETATTRs see to it, since it would void their
// replies. It sets no size if the kernel has been told another, perhaps newer, meanwhile.
func (b *Bridge) refreshUnasked(a *vfs.Attr, told summary) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// These fail only when the file or the mount is going.
	switch n := b.nodes[a.Ino]; {
	case n == nil || n.asking > 0 || time.Since(n.asked) < watchPeriod:
	case n.told == told && told.version != a.BytesVersion && a.Size > max(told.size, n.extended):
		n.resized, n.extended = true, a.Size
		_ = b.grow(b.ctx, n, a)
	default:
		_ = b.dropStalePages(b.ctx, n, a)
	}
}
