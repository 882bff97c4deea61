package session

import (
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// A change stores its outcome in its own write set, in the slot that the client
// chose. So a request that is sent again finds out whether it ran, under any leader.

func (e *evaluation) outcomeKey() []byte {
	return kv.Outcomes.Key(e.conn.session.id, uint64(e.request.Slot%pb.MaxSlots))
}

func (s *Service) recordOutcome(e *evaluation) {
	if !e.request.Changes() {
		return
	}
	r := e.reply
	outcome := &pb.Outcome{Seq: r.Seq, Ino: r.Ino, Created: r.Created, Count: r.Count}
	if len(r.Blocks) > 0 {
		outcome.Block = r.Blocks[0]
	}
	kv.Store(e.tx, e.outcomeKey(), outcome)
}

// replay answers a request that has already run, with the inode as it is now.
func (s *Service) replay(e *evaluation) (replayed bool, err error) {
	if !e.request.Resent || !e.request.Changes() {
		return false, nil
	}
	outcome := new(pb.Outcome)
	if !kv.Load(e.tx, e.outcomeKey(), outcome) || outcome.Seq != e.request.Seq {
		return false, nil
	}
	e.reply.Ino, e.reply.Created, e.reply.Count = outcome.Ino, outcome.Created, outcome.Count
	if outcome.Block != nil {
		e.reply.Blocks = []*pb.Block{outcome.Block}
	}
	if outcome.Ino != 0 {
		_, err = e.ns.Inode(outcome.Ino)
	}
	return true, err
}
