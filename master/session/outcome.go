package session

import (
	"cmp"
	"syscall"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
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
	for _, use := range e.ns.Used {
		if use.Inode.Ino == r.Ino {
			outcome.Mode = use.Inode.Mode
		}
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
	create := e.request.GetCreate()
	if create != nil && !outcome.Created {
		return false, nil // it found a file, and changed nothing
	}
	e.reply.Ino, e.reply.Created, e.reply.Count = outcome.Ino, outcome.Created, outcome.Count
	if outcome.Block != nil {
		e.reply.Blocks = []*pb.Block{outcome.Block}
	}
	if create.GetOpen() {
		e.need = pb.Level_PIN
	}
	if outcome.Ino == 0 {
		return true, nil
	}
	if _, err = e.ns.Inode(outcome.Ino); err == syscall.ESTALE {
		err = e.standIn(outcome)
	}
	return true, err
}

// standIn answers for an inode that others have removed and the master has freed since
// the change ran. The caller sees what it would have a moment after that removal.
func (e *evaluation) standIn(outcome *pb.Outcome) error {
	if !e.request.GetCreate().GetOpen() {
		e.ns.Used = append(e.ns.Used, namespace.Use{Inode: &pb.Inode{Ino: outcome.Ino, Mode: outcome.Mode}})
		return nil
	}
	// An open file must take writes, so it needs a real inode. Its directory may be gone too.
	dir, owner := uint64(posix.RootIno), e.ns.Caller
	if rules := e.conn.session.rules; rules != nil {
		dir, owner = rules.Root, cmp.Or(rules.User, owner)
	}
	e.ns.Caller = &pb.Caller{Uid: owner.GetUid(), Gid: owner.GetGid(), Checked: true}
	return create(e, &pb.Create{Dir: dir, Mode: outcome.Mode, Open: true})
}
