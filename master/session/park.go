package session

import (
	"cmp"
	"slices"
	"time"

	"github.com/dfs/dfs/proto/pb"
)

// queue is the calls that wait for an inode, oldest first.
type queue struct {
	calls []*call
	// changers counts those that need the read leases gone. None is granted meanwhile.
	changers int
}

// wait is a call's place in the queue of an inode.
type wait struct {
	ino     uint64
	changer bool
}

func (s *Service) park(c *call, waits []wait) {
	if twin := c.conn.waiting[c.request.Seq]; twin != nil {
		s.unpark(twin) // only a broken client uses a number twice
	}
	c.waits = waits
	c.conn.waiting[c.request.Seq] = c
	for _, w := range waits {
		q := s.parked[w.ino]
		if q == nil {
			q = new(queue)
			s.parked[w.ino] = q
		}
		q.calls = append(q.calls, c)
		if w.changer {
			q.changers++
		}
	}
}

func (s *Service) unpark(c *call) {
	delete(c.conn.waiting, c.request.Seq)
	for _, w := range c.waits {
		q := s.parked[w.ino]
		i := slices.Index(q.calls, c)
		if q.calls = slices.Delete(q.calls, i, i+1); len(q.calls) == 0 {
			delete(s.parked, w.ino)
		}
		if w.changer {
			q.changers--
		}
	}
	c.waits = nil
}

// wake evaluates the calls that wait for an inode again.
func (s *Service) wake(ino uint64) {
	if q := s.parked[ino]; q != nil {
		s.retry(slices.Clone(q.calls))
	}
}

// wakeAll evaluates every parked call again, after a session came or went.
func (s *Service) wakeAll() {
	var calls []*call
	for _, ss := range s.sessions {
		if ss.conn != nil {
			for _, c := range ss.conn.waiting {
				calls = append(calls, c)
			}
		}
	}
	slices.SortFunc(calls, func(a, b *call) int { return cmp.Compare(a.request.Seq, b.request.Seq) })
	s.retry(calls)
}

func (s *Service) retry(calls []*call) {
	for _, c := range calls {
		if c.conn.waiting[c.request.Seq] == c {
			s.unpark(c)
			s.run(c)
		}
	}
}

// recall asks every session but the asker to lower its hold on an inode to keep,
// and reports whether any has yet to. A lapsed session is not asked.
func (s *Service) recall(asker, ino uint64, keep pb.Level) (pending bool) {
	for _, id := range s.leases.Above(asker, ino, keep) {
		holder := s.sessions[id]
		if holder.record.Lapsed {
			s.leases.Lower(id, ino, pb.Level_PIN)
			holder.robbed[ino] = true
			continue
		}
		pending = true
		if recall := s.leases.Recall(id, ino, keep, time.Now()); recall != nil && holder.conn != nil {
			s.meters.Recalls.Add(1)
			s.send(holder.conn, &pb.ToClient{Recall: recall}, 0)
		}
	}
	return pending
}

func (s *Service) takeBack(ss *session, r *pb.Return) {
	if r.GetLocks() != nil {
		s.acceptLocks(ss, r.Ino, r.Locks.List)
	}
	s.leases.Return(ss.id, r.GetIno(), r.GetStamp(), r.GetKeep())
	s.wake(r.GetIno())
}
