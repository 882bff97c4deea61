// Package blockstest has a master in memory, for tests of the block map and of chunkds.
package blockstest

import (
	"context"
	"sync"

	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/kv/kvtest"
)

// Host is a blocks.Host whose store outlives the Managers that run on it.
type Host struct {
	// Cluster and Drop are set before the first use.
	Cluster uint64
	Drop    func(tx kv.Txn, ino, block, length uint64) (done bool)

	mu     sync.Mutex
	store  *kvtest.Memory
	lastID uint64
	// stalled is closed when the log is synced again.
	stalled chan struct{}
}

// NewHost returns the master of a new cluster.
func NewHost(cluster uint64) *Host { return &Host{Cluster: cluster, store: &kvtest.Memory{}} }

// Update implements blocks.Host.
func (h *Host) Update(change func(kv.Txn) error) (index uint64, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	tx := h.store.Copy()
	if err = change(tx); err == nil {
		h.store = tx
	}
	return 0, err
}

// WaitDurable implements blocks.Host.
func (h *Host) WaitDurable(ctx context.Context, _ uint64) error {
	h.mu.Lock()
	stalled := h.stalled
	h.mu.Unlock()
	if stalled != nil {
		select {
		case <-stalled:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// StallLog keeps everything from becoming durable until resume is called.
func (h *Host) StallLog() (resume func()) {
	stalled := make(chan struct{})
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stalled = stalled
	return func() { close(stalled) }
}

// Backup copies the store. restore puts the copy in its place.
func (h *Host) Backup() (restore func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	backup := h.store.Copy()
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.store = backup.Copy()
	}
}

// NewID implements blocks.Host.
func (h *Host) NewID() uint64 {
	h.lastID++
	return h.lastID
}

// ClusterID implements blocks.Host.
func (h *Host) ClusterID() uint64 { return h.Cluster }

// DropTail implements blocks.Host.
func (h *Host) DropTail(tx kv.Txn, ino, block, length uint64) bool {
	return h.Drop(tx, ino, block, length)
}
