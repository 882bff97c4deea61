package session

import (
	"context"
	"slices"
	"time"

	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/master/snapshot"
	"github.com/dfs/dfs/proto/pb"
)

const (
	// withdrawBatch recalls can be answered well within a term.
	withdrawBatch = 1024
	withdrawPoll  = 2 * time.Millisecond
)

// Snapshots is the snapshot manager of this reign.
func (s *Service) Snapshots() *snapshot.Manager { return s.snapshots }

// snapshotHost is the service as the snapshot manager sees it.
type snapshotHost struct{ *Service }

func (h snapshotHost) Change(change func(*namespace.Tx) error) (index uint64, err error) {
	return h.Update(func(tx kv.Txn) error {
		ns := h.namespace(tx, time.Now().UnixNano())
		defer ns.Finish()
		return change(ns)
	})
}

func (h snapshotHost) Full() bool { return h.reign.Full() }

func (h snapshotHost) Held(tag uint64) bool { return len(h.leases.Tagged(tag)) > 0 }

// Withdraw comes after the change, not before it as other recalls do: what is
// granted meanwhile is already right, so busy readers cannot hold it up.
func (h snapshotHost) Withdraw(ctx context.Context, tag uint64) error {
	var inos []uint64
	// Until the grace ends, a client may have leases that this reign does not know.
	err := h.poll(ctx, func() bool {
		inos = h.leases.Tagged(tag)
		return h.awaited == 0
	})
	for batch := range slices.Chunk(inos, withdrawBatch) {
		if err == nil {
			err = h.withdraw(ctx, batch)
		}
	}
	return err
}

func (h snapshotHost) withdraw(ctx context.Context, inos []uint64) error {
	type hold struct{ session, ino uint64 }
	var pending []hold
	h.mu.Lock()
	for _, ino := range inos {
		h.recall(0, ino, pb.Level_PIN)
		for _, session := range h.leases.Above(0, ino, pb.Level_PIN) {
			pending = append(pending, hold{session, ino})
		}
	}
	h.unlock(nil)
	return h.poll(ctx, func() bool {
		pending = slices.DeleteFunc(pending, func(p hold) bool {
			return !h.leases.Recalling(p.session, p.ino) || h.sessions[p.session].record.Lapsed
		})
		return len(pending) == 0
	})
}

// poll waits for a condition that the mutex guards.
func (h snapshotHost) poll(ctx context.Context, met func() bool) error {
	for {
		h.mu.Lock()
		done := met()
		h.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(withdrawPoll):
		}
	}
}
