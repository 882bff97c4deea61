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
	// maxTraffic bounds the bytes of counts that are kept for a client.
	maxTraffic = 1024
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
	// survey is nil unless an answer is awaited.
	survey *survey
}

// survey is shared by all who wait for a client's answer.
type survey struct {
	answered chan struct{}
	answer   *pb.OpenFiles
}

func (o *observed) note(message *pb.ToMaster) {
	if message.Traffic != nil && message.Traffic.SizeVT() <= maxTraffic {
		o.traffic = message.Traffic
	}
	if message.Open != nil && o.survey != nil {
		o.survey.answer = message.Open
		close(o.survey.answered)
		o.survey = nil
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
	for i, asked := range s.sendSurveys(clients, limit) {
		if asked != nil {
			select {
			case <-asked.answered:
			case <-ctx.Done():
			}
		}
		s.addOpenFiles(clients[i], asked, limit)
	}
}

func (s *Service) sendSurveys(clients []*pb.ClientStatus, limit int) []*survey {
	s.mu.Lock()
	defer s.unlock(nil)
	surveys := make([]*survey, len(clients))
	for i, c := range clients {
		if ss := s.sessions[c.Id]; ss != nil && ss.conn != nil {
			if ss.observed.survey == nil {
				ss.observed.survey = &survey{answered: make(chan struct{})}
			}
			surveys[i] = ss.observed.survey
			s.send(ss.conn, &pb.ToClient{Survey: &pb.Survey{Limit: uint32(limit)}}, 0)
		}
	}
	return surveys
}

// addOpenFiles adds a copy of the client's answer, or else the locks that the master knows.
func (s *Service) addOpenFiles(c *pb.ClientStatus, asked *survey, limit int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	open, ss := new(pb.OpenFiles), s.sessions[c.Id]
	c.Open, c.Answered = open, asked != nil && asked.answer != nil
	switch {
	case c.Answered:
		answer := asked.answer
		open.Files, open.Locks = answer.Files, answer.Locks
		for _, f := range answer.List[:min(len(answer.List), limit)] {
			open.List = append(open.List, &pb.OpenFile{Ino: f.Ino, Opens: f.Opens, Written: f.Written, Locks: f.Locks})
		}
	case ss != nil:
		for _, ino := range slices.Sorted(maps.Keys(ss.locked)) {
			own := slices.DeleteFunc(slices.Clone(s.locks[ino]), func(l filelock.Lock) bool { return l.Session != ss.id })
			open.Files, open.Locks = open.Files+1, open.Locks+uint32(len(own))
			if len(open.List) < limit {
				open.List = append(open.List, &pb.OpenFile{Ino: ino, Locks: own.Describe()})
			}
		}
	}
}
