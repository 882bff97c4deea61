package master

import (
	"errors"

	"github.com/dfs/dfs/master/session"
	"github.com/dfs/dfs/master/timeline"
	"github.com/dfs/dfs/proto/pb"
)

// Stats is a master at one moment.
type Stats struct {
	// Reigns counts the times that this master has taken the lead.
	Reigns uint64
	// The rest is nil unless it leads now.
	Overview *pb.Overview
	Meters   *session.Meters
	Activity *timeline.Activity
}

// Stats describes the master, and the cluster if it leads.
func (s *Server) Stats() Stats {
	stats := Stats{Reigns: s.recorder.reigns.Load()}
	if service := s.service.Load(); service != nil {
		if overview, err := s.overview(service); err == nil {
			stats.Overview, stats.Meters, stats.Activity = overview, service.Meters(), s.recorder.activity.Load()
		}
	}
	return stats
}

// Serving returns why the master can neither serve clients nor send them to a leader.
func (s *Server) Serving() error {
	if leader := s.replica.Leader(); s.service.Load() == nil && (leader == "" || leader == s.config.Advertise) {
		return errors.New("no master leads")
	}
	return nil
}
