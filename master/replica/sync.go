package replica

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"
)

// unsynced is what waits for the log's next sync.
type unsynced struct {
	writes    int // records that no finished sync covers
	responses []*raftpb.Message
	timerSet  bool
	waited    time.Duration // by writes, since a sync last finished
}

// afterSync delivers responses once all that is written is on disk. Unless
// somebody hurries it, the sync waits a little so that it covers more.
func (r *Replica) afterSync(responses []*raftpb.Message) {
	u := &r.unsynced
	if u.writes == 0 && len(u.responses) == 0 {
		r.dispatchAll(responses)
		return
	}
	u.responses = append(u.responses, responses...)
	if !u.timerSet {
		u.timerSet = true
		r.syncTimer.Reset(r.tuning.syncDelay)
	}
}

func (r *Replica) keepSyncing() {
	for {
		select {
		case <-r.syncNow:
		case <-r.syncTimer.C:
			r.mu.Lock()
			r.unsynced.timerSet = false
			r.mu.Unlock()
		case <-r.ctx.Done():
			return
		}
		r.syncMu.Lock()
		r.sync()
		r.syncMu.Unlock()
	}
}

// syncHere syncs on the caller's goroutine, which saves two hand-offs. If a sync
// is running, it asks for another instead.
func (r *Replica) syncHere() {
	if !r.syncMu.TryLock() {
		r.syncNow.Raise()
		return
	}
	defer r.syncMu.Unlock()
	r.sync()
}

// sync runs under syncMu.
func (r *Replica) sync() {
	u := &r.unsynced
	r.mu.Lock()
	writes, responses := u.writes, len(u.responses)
	r.mu.Unlock()
	if r.ctx.Err() != nil || writes > 0 && !r.check(r.wal.Sync()) {
		return
	}
	_ = r.do(func() { // a stopped replica answers nobody
		due := u.responses[:responses]
		u.writes, u.waited = u.writes-writes, 0
		u.responses = slices.Clone(u.responses[responses:])
		r.dispatchAll(withoutSuperseded(due))
	})
}

// withoutSuperseded drops, in place, each acknowledgement that a later one
// covers. Otherwise one sync would cause a round of messages for every entry.
func withoutSuperseded(responses []*raftpb.Message) []*raftpb.Message {
	type series struct {
		kind     raftpb.MessageType
		to, term uint64
	}
	highest := map[series]uint64{}
	for i, m := range slices.Backward(responses) {
		if !isAcceptance(m) && (m.GetType() != raftpb.MsgStorageAppendResp || m.Snapshot != nil) {
			continue
		}
		s := series{m.GetType(), m.GetTo(), m.GetTerm()}
		if index, ok := highest[s]; ok && index >= m.GetIndex() {
			responses[i] = nil
		} else {
			highest[s] = m.GetIndex()
		}
	}
	return slices.DeleteFunc(responses, func(m *raftpb.Message) bool { return m == nil })
}

// hurryFollowers has them sync the log up to index at once. It runs under mu.
func (r *Replica) hurryFollowers(index uint64) {
	if index <= r.wanted {
		return
	}
	r.wanted = index
	for _, p := range r.peers {
		p.link.Hurry()
	}
}

// hurry has the whole log made durable at once. It runs under mu.
func (r *Replica) hurry() {
	if last := r.lastIndex(); last > r.wanted {
		r.hurryFollowers(last)
		r.syncNow.Raise()
	}
}
