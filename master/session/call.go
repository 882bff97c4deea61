package session

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

// call is a request that has not been answered.
type call struct {
	conn    *conn
	request *pb.Request
	waits   []wait
	// waited is set once the call has been parked for a lease.
	waited  bool
	surveys namespace.Surveys
}

// evaluation is one attempt at a call.
type evaluation struct {
	*call
	tx    kv.Txn
	ns    *namespace.Tx
	reply *pb.Reply

	// need is the least that the session must come to hold on reply.Ino.
	need pb.Level
	// peek does without the changes that other sessions have buffered.
	peek bool
	// locate adds the locations of the blocks that the inodes name.
	locate bool
	// durable delays the reply until the marks and the log are on disk.
	durable bool
	marks   []*pb.BlockMark
	// wake is an inode whose locks changed.
	wake uint64
}

// parkedError says that the call must wait for these inodes.
type parkedError []wait

func (parkedError) Error() string { return "the call waits for a lease or lock" }

// run evaluates a call, and answers or parks it.
func (s *Service) run(c *call) {
	if !c.conn.attached() {
		return
	}
	if s.awaited > 0 && !allowedInGrace(c.request) {
		s.park(c, nil)
		return
	}
	e := &evaluation{call: c, reply: &pb.Reply{Seq: c.request.Seq}}
	stepped := false
	index, err := s.update(func(tx kv.Txn) error {
		e.tx, e.ns = tx, s.namespace(tx, c.request.Now)
		e.ns.Caller, e.ns.Surveys = c.request.Caller, &c.surveys
		err := s.evaluate(e)
		if stepped = errors.Is(err, namespace.ErrAgain); err != nil && !stepped {
			return err
		}
		e.ns.Finish()
		if !stepped {
			s.noteLayout(e)
			s.noteUnnamed(e)
			s.recordOutcome(e)
			e.redact()
			s.addLocations(e)
			s.allowWriting(e)
		}
		return nil
	})
	switch {
	case err != nil:
		s.setBack(c, err, index)
	case stepped:
		s.runAfter(c, s.reign.Throttle)
	case e.durable:
		s.answerWhenDurable(e, index)
	default:
		s.addStates(e)
		s.allowReading(e)
		e.reply.Entries, e.reply.Index = e.ns.Entries, index
		s.send(c.conn, &pb.ToClient{Reply: e.reply}, index)
		s.wake(e.wake)
	}
}

// setBack deals with a call whose transaction was discarded.
func (s *Service) setBack(c *call, err error, index uint64) {
	if waits, ok := errors.AsType[parkedError](err); ok {
		s.park(c, waits)
	} else if unsynced, ok := errors.AsType[*namespace.UnsyncedError](err); ok {
		s.runAfter(c, func(ctx context.Context) error { return s.blocks.Sync(ctx, unsynced.Marks) })
	} else if doubt, ok := errors.AsType[doubtError](err); ok {
		s.answerWhenChecked(c, doubt.report)
	} else if errors.Is(err, syscall.EDQUOT) && s.makeRoom() {
		s.runAfter(c, s.reign.Throttle)
	} else {
		s.fail(c, err, index)
	}
}

// evaluate applies the operation, and checks that the leases allow what it did.
func (s *Service) evaluate(e *evaluation) error {
	if replayed, err := s.replay(e); replayed {
		return e.authorizeReplay(err)
	}
	refusal := e.authorize()
	if refusal == nil {
		refusal = s.apply(e)
	}
	// Permissions may be among the changes that another session has buffered.
	denied := errors.Is(refusal, syscall.EACCES) || errors.Is(refusal, syscall.EPERM)
	if refusal != nil && !denied || e.peek {
		return refusal
	}
	var waits parkedError
	blocked := false
	asker := e.conn.session.id
	for _, use := range e.ns.Used {
		ino := use.Inode.Ino
		writing := e.need == pb.Level_WRITE && ino == e.reply.Ino
		changer := !denied && (use.Changed || writing)
		keep := pb.Level_READ
		if changer {
			keep = pb.Level_PIN
		}
		pending := s.recall(asker, ino, keep)
		if pending && !e.waited && posix.IsDir(use.Inode) {
			s.contention.Recalled(asker, ino, time.Now())
		}
		blocked = blocked || pending || writing && s.leases.Recalling(asker, ino)
		if blocked || changer {
			waits = append(waits, wait{ino, changer})
		}
	}
	if blocked {
		e.waited = true
		return waits
	}
	if refusal != nil {
		return refusal
	}
	return e.ns.CheckQuotas()
}

// runAfter evaluates a call again once ready has returned, without the mutex.
func (s *Service) runAfter(c *call, ready func(context.Context) error) {
	s.spawn(func() {
		runtime.Gosched() // let other calls in between the steps of a long one
		err := ready(c.conn.ctx)
		s.mu.Lock()
		defer s.unlock(nil)
		if err != nil {
			s.fail(c, err, 0)
		} else {
			s.run(c)
		}
	})
}

// answerWhenDurable replies out of order, so the reply carries no state.
func (s *Service) answerWhenDurable(e *evaluation, index uint64) {
	s.spawn(func() {
		var err error
		if len(e.marks) > 0 {
			// The new synced lengths must be durable too.
			if err = s.blocks.Sync(e.conn.ctx, e.marks); err == nil {
				index, err = s.Update(func(kv.Txn) error { return nil })
			}
		}
		if err == nil {
			err = s.awaitDurable(e.conn, index)
		}
		s.mu.Lock()
		defer s.unlock(e.conn)
		if err != nil {
			s.fail(e.call, err, 0)
		} else {
			s.send(e.conn, &pb.ToClient{Reply: e.reply, Durable: index}, 0)
		}
	})
}

// fail answers with an errno. Any other error means that the connection or the
// reign is ending, and the client will ask again.
func (s *Service) fail(c *call, err error, index uint64) {
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok || s.reign.Context().Err() != nil {
		c.conn.close()
		return
	}
	reply := &pb.Reply{Seq: c.request.Seq, Errno: uint32(errno), Index: index}
	if text := err.Error(); text != errno.Error() {
		reply.Detail = strings.ToValidUTF8(text, "?")
	}
	s.send(c.conn, &pb.ToClient{Reply: reply}, index)
}
