package session

import (
	"cmp"
	"context"
	"maps"
	"runtime"
	"slices"
	"syscall"

	"github.com/dfs/dfs/proto/pb"
)

// crowd is the number of calls in flight above which requests are sent in batches.
const crowd = 4

// Call is a request to the master.
type Call struct {
	Request *pb.Request
	// Receive gets the outcome, exactly once, even if the caller stopped waiting.
	// It must not block.
	Receive func(*pb.Reply, error)
	// Interrupt ends a wait for a lock, which may have been granted all the same.
	Interrupt <-chan struct{}
	// Void is closed by the Holder's Resume if the request must not be sent any more.
	Void <-chan struct{}

	done     chan struct{}
	admitted bool
	// The session's mutex guards sent and cancel, which goes out with each resending.
	sent   bool
	cancel uint64
	reply  *pb.Reply
	err    error
}

func (c *Call) void() bool {
	select {
	case <-c.Void:
		return true
	default:
		return false
	}
}

// remoteError is an errno with the master's explanation.
type remoteError struct {
	syscall.Errno
	detail string
}

func (e remoteError) Error() string { return e.detail }
func (e remoteError) Unwrap() error { return e.Errno }

// Do makes a call and waits for its answer, through any outage. If ctx ends first,
// the call may still take effect.
func (s *Session) Do(ctx context.Context, c *Call) (*pb.Reply, error) {
	if err := s.start(ctx, c); err != nil {
		c.Receive(nil, err)
		return nil, err
	}
	select {
	case <-c.done: // without a look at ctx.Done
		return c.reply, c.err
	default:
	}
	for interrupt := c.Interrupt; ; interrupt = nil {
		select {
		case <-c.done:
			return c.reply, c.err
		case <-interrupt:
			s.endWait(c)
		case <-ctx.Done():
			s.endWait(c)
			return nil, ctx.Err()
		}
	}
}

func (s *Session) start(ctx context.Context, c *Call) error {
	if c.admitted = !c.Request.StoresData(); c.admitted {
		select {
		case s.admitted <- struct{}{}: // an unlock must go out even if ctx has ended
		default:
			select {
			case s.admitted <- struct{}{}:
			case <-ctx.Done():
				return ctx.Err()
			case <-s.ctx.Done():
				return ErrClosed
			}
		}
	}
	c.done = make(chan struct{})
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return ErrClosed
	}
	if err := s.barred; err != nil {
		s.mu.Unlock()
		s.dismiss(c)
		return err
	}
	if c.void() {
		s.mu.Unlock()
		s.dismiss(c)
		return errVoid
	}
	s.seq++
	c.Request.Seq, c.Request.Slot = s.seq, uint32(len(s.pending))
	if last := len(s.freeSlots) - 1; last >= 0 {
		c.Request.Slot, s.freeSlots = s.freeSlots[last], s.freeSlots[:last]
	}
	s.pending[s.seq], c.sent = c, s.stream != nil
	s.queue(&pb.ToMaster{Request: c.Request})
	conn, pump, crowded := s.stream, s.pump, len(s.pending) > crowd
	s.mu.Unlock()
	s.calls.Add(1)
	if crowded {
		runtime.Gosched() // other callers are likely about to queue theirs, and can share the write
	}
	if pump != nil {
		pump.Attend(ctx, conn.Flush, c.done)
	}
	return nil
}

// Pending is the number of calls that await their answer.
func (s *Session) Pending() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.pending)
}

func (s *Session) dismiss(c *Call) {
	if c.admitted {
		<-s.admitted
	}
}

// endWait makes sure that a lock request stops waiting, also if it is sent again:
// otherwise it could be granted after its owner's unlock. An unlock must go through.
func (s *Session) endWait(c *Call) {
	if lock := c.Request.GetSetLock(); lock != nil && lock.Lock.Type != pb.Lock_UNLOCK {
		s.mu.Lock()
		c.cancel = c.Request.Seq
		s.mu.Unlock()
		s.send(&pb.ToMaster{Cancel: c.Request.Seq})
	}
}

func (s *Session) answer(reply *pb.Reply) {
	var err error
	switch errno := syscall.Errno(reply.Errno); {
	case reply.Detail != "":
		err = remoteError{errno, reply.Detail}
	case errno != 0:
		err = errno
	}
	s.finish(reply.Seq, reply, err)
}

func (s *Session) finish(seq uint64, reply *pb.Reply, err error) {
	s.mu.Lock()
	c := s.pending[seq]
	if c == nil {
		s.mu.Unlock()
		return
	}
	delete(s.pending, seq)
	s.freeSlots = append(s.freeSlots, c.Request.Slot)
	s.mu.Unlock()
	s.dismiss(c)
	c.reply, c.err = reply, err
	c.Receive(reply, err)
	close(c.done)
}

// unanswered returns the pending calls, oldest first. It needs the mutex.
func (s *Session) unanswered() []*Call {
	return slices.SortedFunc(maps.Values(s.pending), func(a, b *Call) int {
		return cmp.Compare(a.Request.Seq, b.Request.Seq)
	})
}

func (s *Session) failPending(err error, which func(*Call) bool) {
	s.mu.Lock()
	failed := slices.DeleteFunc(s.unanswered(), func(c *Call) bool { return !which(c) })
	s.mu.Unlock()
	for _, c := range failed {
		s.finish(c.Request.Seq, nil, err)
	}
}
