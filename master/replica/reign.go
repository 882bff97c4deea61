package replica

import (
	"context"
	"encoding/binary"
	"sync"
	"sync/atomic"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/dfs/dfs/master/replica/overlay"
	"github.com/dfs/dfs/proto/pb"
)

// A Reign is an unbroken time in which this member leads. When it ends, its
// overlay is dropped, and entries that were not held may or may not survive.
type Reign struct {
	r     *Replica
	ctx   context.Context
	end   context.CancelCauseFunc
	start *pb.RaftCheckpoint // the store when it began

	overlay *overlay.Overlay // guarded by the caller's mutex for transactions

	// Raft gives entries the indexes that the queue promised, since nothing else
	// adds to a leader's log.
	queueMu sync.Mutex
	queue   []*raftpb.Entry
	newest  atomic.Uint64 // the last index promised
	written atomic.Uint64 // the last index in this member's log
	weight  atomic.Int64  // of the write sets that the store lacks

	held, durable, applied mark
	confirmed              mark // counts calls of Confirm

	// These are guarded by r.mu.
	heldBy        map[uint64]uint64 // the index that each follower has written
	lastChange    uint64            // index of the newest change of membership proposed
	confirmations uint64
}

// Context ends with the reign. After that every Commit and every wait fails.
func (g *Reign) Context() context.Context { return g.ctx }

func (g *Reign) err() error {
	if g.ctx.Err() != nil {
		return ErrDeposed
	}
	return nil
}

// Term is the Raft term of the reign's entries. If a hand-over fails, two reigns
// of one member can share a term.
func (g *Reign) Term() uint64 { return lastTerm(g.start) }

// ClusterID is random and not zero, and fixed at the cluster's birth.
func (g *Reign) ClusterID() uint64 { return g.start.Cluster }

// Contains reports whether the log has, or had before it was trimmed, an entry
// of that term at that index. Entries from before the last 1024 terms count as
// lost. Index zero, which is before any entry, is always there.
func (g *Reign) Contains(term, index uint64) bool {
	if index > g.start.Index {
		return term == g.Term() && index <= g.written.Load()
	}
	return index == 0 || term != 0 && term == termAt(g.start, index)
}

// EndOf returns the index of the last entry of an earlier term, or zero if there is none.
func (g *Reign) EndOf(term uint64) uint64 {
	for i, next := range g.start.Terms[1:] {
		if g.start.Terms[i].Term == term {
			return next.Index - 1
		}
	}
	return 0
}

// Full reports that the disk is down to its reserve. The caller should refuse
// growth, but may still delete.
func (g *Reign) Full() bool { return g.r.reserve.Spent() }

func (g *Reign) enqueue(e *raftpb.Entry) (index uint64) {
	g.weight.Add(int64(writesOf(e).Weight()))
	g.queueMu.Lock()
	defer g.queueMu.Unlock()
	g.queue = append(g.queue, e)
	return g.newest.Add(1)
}

func (g *Reign) dequeue() []*raftpb.Entry {
	g.queueMu.Lock()
	defer g.queueMu.Unlock()
	queue := g.queue
	g.queue = nil
	return queue
}

// do runs f under the replica's mutex, unless the reign has ended.
func (g *Reign) do(f func()) {
	_ = g.r.do(func() { // if the replica has stopped, so has the reign
		if g.r.reign == g {
			f()
		}
	})
}

// Flush writes the committed transactions to the log, and sends them to the
// followers. On a lone master they are held when it returns.
func (g *Reign) Flush() {
	if g.written.Load() < g.newest.Load() {
		g.do(g.r.propose)
	}
}

// Throttle waits while too many write sets are not yet in the store.
func (g *Reign) Throttle(ctx context.Context) error {
	for g.weight.Load() > int64(g.r.tuning.maxWeight) {
		if err := g.waitApplied(ctx, g.newest.Load()); err != nil {
			return err
		}
	}
	return nil
}

// Held returns the index up to which entries are held.
func (g *Reign) Held() uint64 { return g.held.get() }

// WaitHeld waits until the entry at index is held.
func (g *Reign) WaitHeld(ctx context.Context, index uint64) error {
	if g.written.Load() < index {
		g.Flush()
	}
	return g.wait(ctx, &g.held, index)
}

// WaitDurable waits until the entry at index is durable, and starts the syncs
// for that at once.
func (g *Reign) WaitDurable(ctx context.Context, index uint64) error {
	if g.durable.get() < index {
		g.Flush()
		g.do(func() { g.r.hurryFollowers(min(index, g.r.lastIndex())) })
		g.r.syncHere()
	}
	return g.wait(ctx, &g.durable, index)
}

func (g *Reign) waitApplied(ctx context.Context, index uint64) error {
	if err := g.WaitDurable(ctx, index); err != nil {
		return err
	}
	g.do(func() { g.r.hurryStore(index) })
	return g.wait(ctx, &g.applied, index)
}

// Confirm waits until a quorum has confirmed, since the call began, that this
// member leads.
func (g *Reign) Confirm(ctx context.Context) error {
	var ticket uint64
	g.do(func() {
		g.confirmations++
		ticket = g.confirmations
		g.r.raft.ReadIndex(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, g.r.reigns), ticket))
	})
	return g.wait(ctx, &g.confirmed, ticket)
}

// noteConfirmed takes back what Confirm gave to Raft.
func (g *Reign) noteConfirmed(request []byte) {
	if binary.BigEndian.Uint64(request) == g.r.reigns {
		g.confirmed.raise(binary.BigEndian.Uint64(request[8:]))
	}
}

func (g *Reign) wait(ctx context.Context, m *mark, target uint64) error {
	if m.get() < target {
		select {
		case <-m.reached(target):
		case <-g.ctx.Done():
		case <-ctx.Done():
			if g.err() == nil {
				return ctx.Err()
			}
		}
	}
	return g.err()
}
