package session

import "github.com/dfs/dfs/proto/pb"

// Witness tells the master, for its operators, what the client does.
type Witness interface {
	Traffic() *pb.Traffic
	OpenFiles(limit int) *pb.OpenFiles
}

type mute struct{}

func (mute) Traffic() *pb.Traffic        { return nil }
func (mute) OpenFiles(int) *pb.OpenFiles { return nil }

// noteSurvey leaves the answer to the heartbeat's goroutine, so that replies do not wait for it.
func (s *Session) noteSurvey(survey *pb.Survey) {
	select {
	case s.surveys <- survey:
	default:
	}
}

// Reconnects counts the times that the session has lost its master.
func (s *Session) Reconnects() uint64 { return s.reconnects.Load() }
