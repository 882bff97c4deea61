package session

import (
	"errors"
	"slices"
	"time"

	"github.com/dfs/dfs/internal/filelock"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

var errSuperseded = errors.New("the client has sent a later hello")

// welcome opens or resumes the session that hello names, and returns once that is
// durable and the answer may be sent. It counts as a heartbeat.
func (s *Service) welcome(c *conn, hello *pb.Hello) error {
	arrived := time.Now()
	if err := s.reign.Confirm(c.ctx); err != nil {
		return err
	}
	s.mu.Lock()
	w, err := s.admit(c, hello, arrived)
	s.unlock(nil)
	if err != nil {
		c.stream.Flush() // a refusal may be queued
		return err
	}
	return s.reign.WaitDurable(c.ctx, w.Index)
}

func (s *Service) admit(c *conn, hello *pb.Hello, arrived time.Time) (*pb.Welcome, error) {
	if err := s.checkCredential(c, hello); err != nil {
		return nil, err
	}
	w := &pb.Welcome{
		Term: s.reign.Term(), LeaseNanos: int64(s.config.Term), Masters: s.config.Masters(),
		RolledBack: hello.Index != 0 && !s.reign.Contains(hello.Term, hello.Index),
		Kept:       s.reign.EndOf(hello.Term),
	}
	ss, resumed := s.sessions[hello.Session]
	if resumed && hello.Attempt < ss.attempt {
		return nil, errSuperseded
	}
	if err := s.refuseEvicted(c, hello.Session); err != nil {
		return nil, err
	}
	if resumed && !ss.record.Lapsed && s.leases.Overdue(ss.id, arrived.Add(-s.config.Term)) {
		s.lapse(ss) // or a client that cannot store its bytes would hold others up for good
	}
	var err error
	w.Index, err = s.update(func(tx kv.Txn) error {
		if !resumed {
			ss = s.addSession(s.NewID(), &pb.SessionRecord{Name: hello.Name, Credential: c.credential.GetID(), Lapsed: true}, arrived)
		}
		if ss.record.Lapsed {
			kv.Store(tx, kv.Sessions.Key(ss.id), &pb.SessionRecord{Name: ss.record.Name, Credential: ss.record.Credential, Lapses: ss.record.Lapses})
		}
		if w.RolledBack {
			s.blocks.Reclaim(tx, ss.id)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	w.Session, w.Lapses, w.Stamp = ss.id, ss.record.Lapses, s.leases.NewStamp()

	// If the session never lapsed, nothing was taken from it. If it did, only a reign
	// that knew its holdings can tell what is left.
	credible := resumed && !w.RolledBack && (ss.declared || ss.awaited() && hello.Lapses == ss.record.Lapses)
	s.detach(ss.conn)
	ss.rules = s.rulesOf(ss, c.credential)
	s.declare(ss, s.permittedClaims(ss, hello.Claims, w), credible, w)
	if ss.awaited() {
		s.awaited--
	}
	ss.declared, ss.record.Lapsed, ss.attempt = true, false, hello.Attempt
	ss.deadline = arrived.Add(s.config.Term)
	ss.conn, c.session = c, ss
	s.send(c, &pb.ToClient{Welcome: w}, w.Index)
	s.wakeAll()
	return w, nil
}

// declare replaces the holdings of a session with those of its claims that stand.
func (s *Service) declare(ss *session, claims []*pb.Claim, credible bool, w *pb.Welcome) {
	s.dropHoldings(ss)
	robbed := ss.robbed
	ss.robbed = map[uint64]bool{}
	for _, claim := range claims {
		ino := claim.GetIno()
		intact := credible && !robbed[ino]
		if !intact {
			ss.robbed[ino] = true // in case this welcome gets lost
		}
		level := pb.Level_PIN
		if claim.GetLevel() == pb.Level_WRITE {
			if intact && s.leases.Above(ss.id, ino, pb.Level_PIN) == nil {
				level = pb.Level_WRITE
			} else {
				w.LostLeases = append(w.LostLeases, ino)
			}
		}
		s.leases.Put(ss.id, ino, level, w.Stamp)

		if intact {
			s.displaceReaders(ss, claim)
		}
		conflicts := slices.ContainsFunc(claim.GetLocks(), func(l *pb.Lock) bool {
			_, conflict := s.locks[ino].Conflict(filelock.FromProto(ss.id, l))
			return conflict
		})
		if intact && !conflicts {
			s.replaceLocks(ss, ino, claim.GetLocks())
		} else if len(claim.GetLocks()) > 0 {
			w.LostLocks = append(w.LostLocks, ino)
		}
	}
}
