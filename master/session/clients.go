package session

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dfs/dfs/internal/filelock"
	"github.com/dfs/dfs/internal/meter"
	"github.com/dfs/dfs/proto/pb"
)

const (
	// surveyPatience is how long a client gets to say what it has open.
	surveyPatience = 1500 * time.Millisecond
	// maxSurveyed bounds the files that a survey lists, of all clients together.
	maxSurveyed = 10_000
)

// Meters count the work of a reign.
type Meters struct {
	Calls, Recalls, Lapses atomic.Uint64
	// Syncs times the waits for the log's disk.
	Syncs meter.Histogram
}

// Meters returns the live counters.
func (s *Service) Meters() *Meters { return &s.meters }

// Full reports whether the namespace may not grow for lack of disk.
func (s *Service) Full() bool { return s.reign.Full() }

// observed is what a session's client has told about itself.
type observed struct {
	traffic *pb.Traffic
	open    *pb.OpenFiles
	// answered is closed by the answer to a survey, and is nil while none is awaited.
	answered chan struct{}
}

func (o *observed) note(message *pb.ToMaster) {
	if message.Traffic != nil {
		o.traffic = message.Traffic
	}
	if message.Open != nil && o.answered != nil {
		close(o.answered)
		o.open, o.answered = message.Open, nil
	}
}

// Traffic returns the latest counts of each session.
func (s *Service) Traffic() map[uint64]*pb.Traffic {
	s.mu.Lock()
	defer s.mu.Unlock()
	traffic := make(map[uint64]*pb.Traffic, len(s.sessions))
	for id, ss := range s.sessions {
		traffic[id] = ss.observed.traffic
	}
	return traffic
}

// Clients describes the sessions, in order of name.
func (s *Service) Clients() (clients []*pb.ClientStatus) {
	s.mu.Lock()
	for _, ss := range s.sessions {
		c := &pb.ClientStatus{Id: ss.id, Name: ss.record.Name, Leases: uint64(s.leases.Count(ss.id))}
		switch {
		case ss.record.Lapsed:
			c.State = pb.ClientStatus_LAPSED
		case ss.conn == nil:
			c.State = pb.ClientStatus_DISCONNECTED
		default:
			c.Host, c.Waiting = ss.conn.client.String(), uint32(len(ss.conn.waiting))
			if credential := ss.conn.credential; credential != nil {
				c.Credential = credential.Name
			}
		}
		clients = append(clients, c)
	}
	s.mu.Unlock()
	slices.SortFunc(clients, func(a, b *pb.ClientStatus) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Id, b.Id)) })
	return clients
}

// Survey asks the clients what they have open, and adds up to limit files to each.
func (s *Service) Survey(ctx context.Context, clients []*pb.ClientStatus, limit int) {
	limit = min(limit, maxSurveyed/max(len(clients), 1))
	ctx, cancel := context.WithTimeout(ctx, surveyPatience)
	defer cancel()
	for i, answered := range s.sendSurveys(clients, limit) {
		if answered != nil {
			select {
			case <-answered:
			case <-ctx.Done():
			}
			select {
			case <-answered:
				clients[i].Answered = true
			default:
			}
		}
		clients[i].Open = s.openFiles(clients[i], limit)
	}
}

func (s *Service) sendSurveys(clients []*pb.ClientStatus, limit int) []chan struct{} {
	s.mu.Lock()
	defer s.unlock(nil)
	answers := make([]chan struct{}, len(clients))
	for i, c := range clients {
		if ss := s.sessions[c.Id]; ss != nil && ss.conn != nil {
			if ss.observed.answered == nil {
				ss.observed.answered = make(chan struct{})
			}
			answers[i] = ss.observed.answered
			s.send(ss.conn, &pb.ToClient{Survey: &pb.Survey{Limit: uint32(limit)}}, 0)
		}
	}
	return answers
}

// openFiles returns a copy of the client's answer, or else the locks that the master knows.
func (s *Service) openFiles(c *pb.ClientStatus, limit int) *pb.OpenFiles {
	s.mu.Lock()
	defer s.mu.Unlock()
	open, ss := new(pb.OpenFiles), s.sessions[c.Id]
	switch {
	case ss == nil:
	case c.Answered:
		answer := ss.observed.open
		open.Files, open.Locks = answer.Files, answer.Locks
		for _, f := range answer.List[:min(len(answer.List), limit)] {
			open.List = append(open.List, &pb.OpenFile{Ino: f.Ino, Opens: f.Opens, Written: f.Written, Locks: f.Locks})
		}
	default:
		for _, ino := range slices.Sorted(maps.Keys(ss.locked)) {
			own := slices.DeleteFunc(slices.Clone(s.locks[ino]), func(l filelock.Lock) bool { return l.Session != ss.id })
			open.Files, open.Locks = open.Files+1, open.Locks+uint32(len(own))
			if len(open.List) < limit {
				open.List = append(open.List, &pb.OpenFile{Ino: ino, Locks: own.Describe()})
			}
		}
	}
	return open
}
