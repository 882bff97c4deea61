package session

import (
	"context"
	"time"

	"github.com/dfs/dfs/master/access"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// A lapsed session is kept for this many terms: five minutes by default.
const termsUntilEnd = 30

type session struct {
	id      uint64
	record  *pb.SessionRecord
	conn    *conn
	attempt uint64
	// rules is nil for the cluster key, and until the session is declared.
	rules *access.Rules
	// deadline is the end of the term. The client trusts its leases for less.
	deadline time.Time
	// declared is set once this reign knows what the session holds.
	declared bool
	// locked has the inodes on which the master keeps locks of the session.
	locked map[uint64]bool
	// robbed has the inodes on which it lost a lease or lock while it was lapsed.
	robbed map[uint64]bool
	// warned has the losses, by version, that a rename has reported, and that request's number.
	warned   map[uint64]uint64
	observed observed
}

func (s *Service) addSession(id uint64, record *pb.SessionRecord, now time.Time) *session {
	s.sessions[id] = &session{
		id: id, record: record, deadline: now.Add(s.config.Term),
		locked: map[uint64]bool{}, robbed: map[uint64]bool{}, warned: map[uint64]uint64{},
	}
	return s.sessions[id]
}

func (s *Service) loadSessions(tx kv.Txn, now time.Time) {
	tx.Scan(kv.Sessions.Key(), nil, func(key, value []byte) bool {
		record := new(pb.SessionRecord)
		if kv.Decode(tx, key, value, record) && s.addSession(kv.Number(key, 0), record, now).awaited() {
			s.awaited++
		}
		return true
	})
}

// awaited reports whether the grace must wait for the session.
func (ss *session) awaited() bool { return !ss.declared && !ss.record.Lapsed }

// renew answers a heartbeat, once a quorum has confirmed that this master still leads.
func (s *Service) renew(c *conn, heartbeat uint64) {
	arrived := time.Now()
	if s.leases.Overdue(c.session.id, arrived.Add(-s.config.Term)) || c.renewing.Swap(true) {
		return
	}
	s.spawn(func() {
		confirmed := s.reign.Confirm(c.ctx) == nil
		masters := s.config.Masters()
		s.mu.Lock()
		defer s.unlock(nil)
		c.renewing.Store(false)
		if confirmed && c.attached() {
			c.session.deadline = arrived.Add(s.config.Term)
			s.send(c, &pb.ToClient{Renewed: heartbeat, Masters: masters}, 0)
		}
	})
}

func (s *Service) watchSessions(ctx context.Context) {
	period := s.config.Term / 50
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for last := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		s.mu.Lock()
		now := time.Now()
		// Clients are not to blame for the time that this master stood still.
		paused := max(now.Sub(last)-5*period, 0)
		last = now
		for _, ss := range s.sessions {
			s.enforceCredential(ss)
			ss.deadline = ss.deadline.Add(paused)
			switch late := now.Sub(ss.deadline); {
			case late > termsUntilEnd*s.config.Term:
				_, _ = s.end(ss) // fails only when the reign is over
			case late > -period && !ss.record.Lapsed:
				s.lapse(ss)
			}
		}
		s.contention.Expire(now)
		s.reviewObstructions(now)
		s.unlock(nil)
	}
}

// lapse lets others take what a silent session holds. The entry precedes their
// changes in the log, so no later leader takes the session's word for its leases.
func (s *Service) lapse(ss *session) {
	s.config.Log.WithField("client", ss.record.Name).Warn("a client fell silent; its leases and locks may now be taken")
	if ss.awaited() {
		s.awaited--
	}
	ss.record.Lapsed = true
	s.meters.Lapses.Add(1)
	ss.record.Lapses++
	_, err := s.update(func(tx kv.Txn) error {
		kv.Store(tx, kv.Sessions.Key(ss.id), ss.record)
		s.blocks.Reclaim(tx, ss.id)
		return nil
	})
	if err == nil {
		s.detach(ss.conn)
		s.wakeAll()
	}
}

func (s *Service) end(ss *session) (index uint64, err error) {
	index, err = s.update(func(tx kv.Txn) error {
		var slots []uint64
		tx.Scan(kv.Outcomes.Key(ss.id), nil, func(key, _ []byte) bool {
			slots = append(slots, kv.Number(key, 1))
			return true
		})
		for _, slot := range slots {
			tx.Delete(kv.Outcomes.Key(ss.id, slot))
		}
		tx.Delete(kv.Sessions.Key(ss.id))
		s.blocks.Reclaim(tx, ss.id)
		return nil
	})
	if err == nil {
		delete(s.sessions, ss.id)
		s.dropHoldings(ss)
		s.wakeAll()
	}
	return index, err
}

func (s *Service) dropHoldings(ss *session) {
	s.leases.Drop(ss.id)
	for ino := range ss.locked {
		s.replaceLocks(ss, ino, nil)
	}
}

func (s *Service) goodbye(c *conn) {
	var index uint64
	s.mu.Lock()
	if c.attached() {
		for _, waiter := range c.waiting {
			s.unpark(waiter)
		}
		c.session.conn = nil
		index, _ = s.end(c.session) // if the reign is over, the session lapses under the next
	}
	s.unlock(nil)
	// A sync could keep the client waiting behind all that it wrote. If a power cut
	// takes the entry, the session lapses.
	_ = s.reign.WaitHeld(c.ctx, index)
}
