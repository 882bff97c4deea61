package session

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/internal/quick"
	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/proto/stream"
)

const (
	heartbeatPeriod = 400 * time.Millisecond
	// silentBeats is how many heartbeats a leader may leave unanswered before the
	// other masters are tried. A lone master has until the leases run out.
	silentBeats = 3
	// attemptTimeout bounds one hello, or the goodbye.
	attemptTimeout = 2 * time.Second
	// minDialTimeout is the first patience with one of several masters. During an
	// election the old leader comes up again, and must not hold up the search.
	minDialTimeout = 400 * time.Millisecond
	// trusted is the part of a term for which the client relies on its leases. The
	// rest allows for clocks that run at different rates, and for the kernel's caches.
	trusted = 0.9
)

var (
	errExpired = errors.New("the leases ran out")
	errSilent  = errors.New("the leader does not answer")
	errUnknown = fmt.Errorf("the session ended before the master answered: %w", syscall.EIO)
	errVoid    = fmt.Errorf("another client took the file over before the master answered: %w", syscall.EIO)
)

// link is one connection of the session.
type link struct {
	stream *stream.Conn
	pump   *quick.Pump
	ctx    context.Context
	close  context.CancelCauseFunc
	term   time.Duration
	// unanswered counts the heartbeat periods since the master was last heard.
	unanswered atomic.Int32
}

// connect finds the leader, and opens or resumes the session there.
func (s *Session) connect(ctx context.Context) (*link, error) {
	s.hello.Claims = s.holder.Suspend()
	var l *link
	began := s.Now()
	err := s.pool.DoAt(ctx, func(addr string) (err error) {
		dialTimeout := attemptTimeout
		if s.pool.Len() > 1 {
			dialTimeout = max(minDialTimeout, (s.Now()-began)/2)
		}
		l, err = s.greet(ctx, addr, dialTimeout)
		return err
	})
	return l, err
}

func (s *Session) greet(ctx context.Context, addr string, dialTimeout time.Duration) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	dialing, stopDialing := context.WithTimeout(ctx, dialTimeout)
	defer stopDialing()
	socket, err := s.config.Key.DialSession(dialing, addr)
	if err != nil {
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	l := &link{stream: stream.New(socket)}
	l.ctx, l.close = context.WithCancelCause(s.ctx)
	context.AfterFunc(l.ctx, func() { _ = socket.Close() })
	keep := context.AfterFunc(ctx, func() { l.close(errSilent) })

	s.hello.Attempt++
	sent := s.Now()
	l.stream.Send(&pb.ToMaster{Hello: s.hello})
	var first pb.ToClient
	switch err = l.stream.Receive(&first); {
	case !keep():
		err = status.Error(codes.DeadlineExceeded, "the master does not answer")
	case err != nil:
		err = status.Error(codes.Unavailable, err.Error())
	case first.Evicted:
		err = ErrEvicted
	case first.Refusal != "":
		err = refusal(first.Refusal)
	case first.Welcome == nil:
		err = masters.NotLeader(first.GetLeader())
	}
	if err != nil {
		l.close(err)
		return nil, err
	}
	l.term = time.Duration(trusted * float64(first.Welcome.LeaseNanos))
	s.welcomed(first.Welcome)
	s.validUntil.Store(int64(sent + l.term))
	return l, nil
}

func (s *Session) welcomed(w *pb.Welcome) {
	s.pool.Learn(w.Masters)
	s.durable.Store(0)
	s.mu.Lock()
	s.returns = nil // the claims say it all
	s.mu.Unlock()
	s.holder.Resume(s.hello.Claims, w)
	s.failPending(errVoid, (*Call).void)
	if s.hello.Session != 0 && s.hello.Session != w.Session {
		// The outcomes went with the old session.
		s.failPending(errUnknown, func(c *Call) bool { return c.Request.Changes() && c.sent })
	}
	h := s.hello
	h.Session, h.Lapses, h.Term, h.Index, h.Claims = w.Session, w.Lapses, w.Term, w.Index, nil
}

// maintain serves one link after another, until the session is closed.
func (s *Session) maintain(l *link) {
	for {
		cause := s.serve(l)
		if s.isClosed() {
			return
		}
		s.reconnects.Add(1)
		s.config.Log.WithError(cause).Warn("lost the master; calls wait until one is back")
		if errors.Is(cause, errSilent) {
			s.pool.Suspect()
		}
		for l, cause = s.connect(s.ctx); cause != nil; l, cause = s.connect(s.ctx) {
			if s.ctx.Err() != nil {
				return
			}
			if isFinal(cause) {
				s.abandon(cause)
				return
			}
			s.config.Log.WithError(cause).Error("the master refuses this client")
			select {
			case <-s.ctx.Done():
			case <-time.After(5 * time.Second):
			}
		}
		s.config.Log.Info("the master is back")
	}
}

// serve returns why the link ended.
func (s *Session) serve(l *link) error {
	l.pump = quick.NewPump(l.stream.Conn, func() error { return s.receive(l) })
	var helpers sync.WaitGroup
	helpers.Go(func() { s.watch(l) })
	helpers.Go(func() { s.beat(l) })
	l.close(l.pump.Run(func() error { return errSilent }))
	s.validUntil.Store(0)
	helpers.Wait()
	s.mu.Lock()
	s.stream, s.pump = nil, nil
	s.mu.Unlock()
	return context.Cause(l.ctx)
}

// receive handles one message.
func (s *Session) receive(l *link) error {
	var message pb.ToClient
	if err := l.stream.Receive(&message); err != nil {
		return err
	}
	l.unanswered.Store(0)
	if s.Now() >= s.ValidUntil() {
		return errExpired // so this may be a deposed leader's answer
	}
	s.durable.Store(max(s.durable.Load(), message.Durable))
	switch {
	case message.Renewed != 0:
		s.validUntil.Store(int64(message.Renewed) + int64(l.term))
		s.pool.Learn(message.Masters)
	case message.Recall != nil:
		s.holder.Recall(message.Recall)
	case message.Survey != nil:
		s.noteSurvey(message.Survey)
	case message.Reply != nil:
		s.hello.Index = max(s.hello.Index, message.Reply.Index)
		s.answer(message.Reply)
	}
	return nil
}

// beat sends the unanswered calls again, and then heartbeats and urgent returns.
func (s *Session) beat(l *link) {
	s.mu.Lock()
	s.stream, s.pump = l.stream, l.pump
	for _, c := range s.unanswered() {
		c.Request.Resent, c.sent = c.sent, true
		s.queue(&pb.ToMaster{Request: c.Request, Cancel: c.cancel})
	}
	s.mu.Unlock()
	l.stream.Flush()

	ticker := time.NewTicker(min(heartbeatPeriod, l.term/8))
	defer ticker.Stop()
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-s.urgent:
			s.send(&pb.ToMaster{})
		case survey := <-s.surveys:
			s.send(&pb.ToMaster{Open: s.config.Witness.OpenFiles(int(survey.Limit))})
		case <-ticker.C:
			s.send(&pb.ToMaster{Heartbeat: uint64(s.Now()), Traffic: s.config.Witness.Traffic()})
		}
	}
}

// watch gives up on a silent master. It is apart from beat, which may be stuck sending.
func (s *Session) watch(l *link) {
	ticker := time.NewTicker(heartbeatPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-ticker.C:
		}
		if l.unanswered.Add(1) > silentBeats && s.pool.Len() > 1 || s.Now() >= s.ValidUntil() {
			l.close(errSilent)
		}
	}
}
