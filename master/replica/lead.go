package replica

import (
	"context"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/dfs/dfs/master/replica/overlay"
)

// prepareReign brings the store up to the end of a leader's log, and then begins
// the reign. It and the rest of this file but handOver run under mu.
func (r *Replica) prepareReign() {
	last := r.lastIndex()
	r.hurry()
	r.hurryStore(last)
	if r.saved.Index < last || r.raft.BasicStatus().LeadTransferee != raft.None {
		return
	}
	g := &Reign{r: r, start: r.saved, overlay: overlay.New(r.store, r.tuning.cacheWeight), heldBy: map[uint64]uint64{}}
	g.ctx, g.end = context.WithCancelCause(r.ctx)
	g.newest.Store(last)
	g.applied.raise(last)
	r.reign = g
	r.reigns++
	r.raiseMarks()
	close(r.crowned)
	r.crowned = make(chan struct{})
}

func (r *Replica) endReign() {
	if r.reign != nil {
		r.reign.end(ErrDeposed)
		r.reign = nil
	}
}

// propose passes the reign's queue to Raft.
func (r *Replica) propose() {
	g := r.reign
	entries := g.dequeue()
	if len(entries) == 0 {
		return
	}
	if r.raft.Step(&raftpb.Message{Type: raftpb.MsgProp.Enum(), From: new(r.state.Member), Entries: entries}) != nil {
		r.endReign() // the overlay has writes that the log lacks
		return
	}
	r.advance()
	// A voter that is behind the durable mark is dead or slow, so only a sync will
	// make these entries held.
	if r.reign == g && (r.changingMembers() || r.heldByAll() < g.durable.get()) {
		r.hurry()
	}
}

func (r *Replica) raiseMarks() {
	g := r.reign
	if !r.changingMembers() {
		g.held.raise(r.heldByAll())
	}
	g.held.raise(r.state.Commit)
	g.durable.raise(r.state.Commit)
	g.written.Store(r.lastIndex())
}

// heldByAll returns the index up to which every voter has written the log.
func (r *Replica) heldByAll() uint64 {
	index := r.lastIndex()
	for _, m := range r.head.Members {
		if !m.Learner && m.Id != r.state.Member {
			index = min(index, r.reign.heldBy[m.Id])
		}
	}
	return index
}

func (r *Replica) noteHeld(follower, term, index uint64) {
	if g := r.reign; g != nil && term == g.Term() {
		g.heldBy[follower] = max(g.heldBy[follower], index)
	}
}

// handOver ends this member's reign, and waits a little for another to lead.
func (r *Replica) handOver() {
	heir := raft.None
	_ = r.do(func() { // a stopped replica leads nobody
		if r.reign != nil {
			r.propose()
			r.endReign()
		}
		if heir = r.chooseHeir(); heir != raft.None {
			r.hurry()
			r.raft.TransferLeader(heir)
		}
	})
	// The heir may need this member's vote.
	deadline := time.Now().Add(r.tuning.electionTimeout())
	for heir != raft.None && r.ctx.Err() == nil && time.Now().Before(deadline) {
		if leader := r.Leader(); leader != "" && leader != r.cfg.Address {
			return
		}
		r.sleep(r.tuning.tick / 10)
	}
}

// watchDisk has a leader whose disk hangs hand over, since it would otherwise lead for
// good without serving.
func (r *Replica) watchDisk() {
	u := &r.unsynced
	if u.writes == 0 {
		return
	}
	if u.waited += r.tuning.tick; u.waited < r.tuning.hungSync || !r.othersCanElect() {
		return
	}
	if heir := r.chooseHeir(); heir != raft.None && r.raft.BasicStatus().LeadTransferee == raft.None {
		r.log.Warnf("the disk has finished no sync for %v; handing over to another master", u.waited)
		r.endReign()
		r.hurry()
		r.raft.TransferLeader(heir)
	}
}

// othersCanElect reports whether an election can do without this member's vote, which needs a sync.
func (r *Replica) othersCanElect() bool {
	others, live := r.votersBesides(r.state.Member)
	return 2*live > others+1
}

// chooseHeir returns the live voter with the longest log, if this member leads.
func (r *Replica) chooseHeir() (heir uint64) {
	var longest uint64
	r.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		if r.role == raft.StateLeader && id != r.state.Member && !p.IsLearner && r.isLive(id) && p.Match >= longest {
			heir, longest = id, p.Match
		}
	})
	return heir
}
