package chunkd

import (
	"errors"

	"github.com/dfs/dfs/chunkd/transfer"
	"github.com/dfs/dfs/proto/pb"
)

// Stats returns what the next heartbeat would carry, and the data port's counters.
// Both are nil until the directories are loaded.
func (s *Server) Stats() (*pb.NodeStats, *transfer.Counters) {
	speaker := s.speaker.Load()
	if speaker == nil {
		return nil, nil
	}
	return speaker.Stats(), speaker.Transfers.Counters()
}

// Serving returns why the chunkd gets no new blocks, as far as it can tell.
func (s *Server) Serving() error {
	if speaker := s.speaker.Load(); speaker == nil || !speaker.Attending() {
		return errors.New("the chunkd is not registered with a leading master")
	}
	return nil
}
