package replica

import (
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/dfs/dfs/master/replica/writeset"
)

func (r *Replica) keepTicking() {
	for {
		select {
		case <-r.ticker.C:
			_ = r.do(func() { // ctx tells of a stop
				r.raft.Tick()
				r.tendMembers()
				r.watchDisk()
			})
		case <-r.ctx.Done():
			return
		}
	}
}

// advance does all that Raft asks for. It and the rest of this file run under mu.
func (r *Replica) advance() {
	for r.ctx.Err() == nil && r.raft.HasReady() {
		ready := r.raft.Ready()
		// First, so that a reign never takes its successor's commits for its own.
		r.noteRole(&ready)
		for _, m := range ready.Messages {
			r.dispatch(m)
		}
		if r.reign != nil {
			for _, read := range ready.ReadStates {
				r.reign.noteConfirmed(read.RequestCtx)
			}
		}
	}
	switch {
	case r.ctx.Err() != nil:
	case r.reign != nil:
		r.raiseMarks()
	case r.role == raft.StateLeader && !r.closing:
		r.prepareReign()
	}
}

func (r *Replica) noteRole(ready *raft.Ready) {
	if ready.SoftState == nil {
		return
	}
	if ready.Lead != r.lead && ready.Lead != raft.None && len(r.peers) > 0 {
		r.log.Infof("the master at %s leads", r.addressOf(ready.Lead))
	}
	r.role, r.lead = ready.RaftState, ready.Lead
	if r.role != raft.StateLeader {
		r.wanted, r.applyBy = 0, 0
		r.endReign()
	}
}

func (r *Replica) dispatch(m *raftpb.Message) {
	switch {
	case r.ctx.Err() != nil:
	case m.GetTo() == raft.LocalAppendThread:
		r.check(r.persist(m))
	case m.GetTo() == raft.LocalApplyThread:
		r.check(r.accept(m.Entries))
		r.dispatchAll(m.Responses)
	case m.GetTo() == r.state.Member:
		r.check(r.raft.Step(m))
	default:
		r.send(m)
	}
}

func (r *Replica) dispatchAll(messages []*raftpb.Message) {
	for _, m := range messages {
		r.dispatch(m)
	}
}

// persist writes to the log without syncing it.
func (r *Replica) persist(m *raftpb.Message) error {
	urgent := false // an election or a snapshot is waiting
	if m.Term != nil {
		urgent = m.GetTerm() != r.state.Term || m.GetVote() != r.state.Vote
		r.state.Term, r.state.Vote, r.state.Commit = m.GetTerm(), m.GetVote(), m.GetCommit()
	}
	if m.Snapshot != nil {
		if err := r.switchStore(m.Snapshot); err != nil {
			return err
		}
	}
	if urgent || len(m.Entries) > 0 {
		if err := r.wal.Append(r.state, m.Entries); err != nil {
			return err
		}
		if err := r.entries.Append(m.Entries); err != nil {
			return err
		}
		r.unsynced.writes++
		r.reportHeld(m.Responses)
	}
	r.afterSync(m.Responses)
	if urgent {
		r.syncNow.Raise()
	}
	return nil
}

// reportHeld tells the leader now what Raft will tell it after the sync.
func (r *Replica) reportHeld(responses []*raftpb.Message) {
	for _, m := range responses {
		if p := r.peers[m.GetTo()]; p != nil && isAcceptance(m) {
			p.link.Held(m.GetTerm(), m.GetIndex())
		}
	}
}

func isAcceptance(m *raftpb.Message) bool {
	return m.GetType() == raftpb.MsgAppResp && !m.GetReject()
}

// accept takes in durable entries. Changes of membership take effect at once,
// and write sets wait for the next batch.
func (r *Replica) accept(entries []*raftpb.Entry) error {
	for _, e := range entries {
		change, err := extend(r.head, e)
		if err != nil {
			return err
		}
		r.backlog = append(r.backlog, e)
		r.backlogWeight += writesOf(e).Weight()
		if change != nil {
			r.raft.ApplyConfChange(change)
			r.lastChange = e.GetIndex()
			r.membersChanged()
			r.applyNow.Raise()
		}
	}
	if r.backlogWeight >= r.tuning.applyWeight || r.saved.Index < r.applyBy {
		r.applyNow.Raise()
	}
	return nil
}

func writesOf(e *raftpb.Entry) writeset.Set {
	if e.GetType() != raftpb.EntryNormal {
		return nil
	}
	return e.GetData()
}

func (r *Replica) lastIndex() uint64 {
	last, _ := r.entries.LastIndex() // it is in memory
	return last
}
