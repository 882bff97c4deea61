package session

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/master/replica"
	"github.com/dfs/dfs/proto/pb"
)

// maxCalls bounds a connection's calls that are parked or not yet answered.
const maxCalls = 1 << 16

var (
	errGoodbye  = errors.New("the session ended")
	errDetached = status.Error(codes.Unavailable, "the session lapsed, or moved to another connection")
	errFlooded  = status.Error(codes.ResourceExhausted, "too many calls in flight")
)

// conn is one stream of a session.
type conn struct {
	stream  pb.Sessions_AttachServer
	reign   *replica.Reign
	client  netip.Addr
	ctx     context.Context
	close   context.CancelCauseFunc
	session *session
	// calls counts the requests whose replies have not been sent.
	calls atomic.Int32
	// renewing is set while a heartbeat waits for the quorum.
	renewing atomic.Bool

	// The service's mutex guards these. waiting has the parked calls by number.
	waiting map[uint64]*call
	heard   bool

	more    chan struct{}
	sending sync.Mutex
	mu      sync.Mutex
	outbox  []outgoing
}

// outgoing is a message that may leave once the log holds index.
type outgoing struct {
	message *pb.ToClient
	index   uint64
}

// Attach serves one stream until it, its session or the reign ends.
func (s *Service) Attach(stream pb.Sessions_AttachServer) error {
	c := &conn{stream: stream, reign: s.reign, waiting: map[uint64]*call{}, more: make(chan struct{}, 1)}
	c.ctx, c.close = context.WithCancelCause(stream.Context())
	defer context.AfterFunc(s.reign.Context(), func() { c.close(masters.NotLeader("")) })()
	if from, ok := peer.FromContext(c.ctx); ok {
		if tcp, ok := from.Addr.(*net.TCPAddr); ok {
			c.client = tcp.AddrPort().Addr().Unmap()
		}
	}
	// Receiving has its own goroutine, since only returning from here interrupts it.
	go func() {
		c.close(s.receive(c))
		s.mu.Lock()
		defer s.unlock(nil)
		s.detach(c)
	}()
	c.sendAll()
	if err := context.Cause(c.ctx); !errors.Is(err, errGoodbye) {
		return err
	}
	return nil
}

func (s *Service) receive(c *conn) error {
	first, err := c.stream.Recv()
	if err != nil {
		return err
	}
	if first.Hello == nil {
		return status.Error(codes.InvalidArgument, "a session starts with a hello")
	}
	if s.welcome(c, first.Hello) != nil {
		return masters.NotLeader("")
	}
	for {
		message, err := c.stream.Recv()
		switch {
		case err != nil:
			return err
		case s.reign.Throttle(c.ctx) != nil:
			return masters.NotLeader("")
		case message.Request != nil && c.calls.Add(1) > maxCalls:
			return errFlooded
		case message.Goodbye:
			return s.goodbye(c)
		}
		s.mu.Lock()
		if c.attached() {
			s.handle(c, message)
		}
		s.unlock(c)
	}
}

func (s *Service) handle(c *conn, message *pb.ToMaster) {
	if !c.heard {
		// The client has the welcome, and knows what it lost.
		c.heard = true
		clear(c.session.robbed)
	}
	for _, r := range message.Returns {
		s.takeBack(c.session, r)
	}
	if message.Request != nil {
		s.run(&call{conn: c, request: message.Request})
	}
	if waiter := c.waiting[message.Cancel]; waiter != nil {
		s.interrupt(waiter)
	}
	if message.Heartbeat != 0 {
		s.renew(c, message.Heartbeat)
	}
}

// attached reports whether c still speaks for its session. It needs the service's mutex.
func (c *conn) attached() bool { return c.session != nil && c.session.conn == c }

// detach drops the calls of a connection. The client sends them again.
func (s *Service) detach(c *conn) {
	if c == nil || !c.attached() {
		return
	}
	c.session.conn = nil
	c.close(errDetached)
	for _, waiter := range c.waiting {
		s.unpark(waiter)
	}
}

// send queues a message behind those decided before it.
func (s *Service) send(c *conn, message *pb.ToClient, index uint64) {
	c.mu.Lock()
	c.outbox = append(c.outbox, outgoing{message, index})
	c.mu.Unlock()
	if n := len(s.notify); n == 0 || s.notify[n-1] != c {
		s.notify = append(s.notify, c)
	}
}

func (c *conn) wake() {
	select {
	case c.more <- struct{}{}:
	default:
	}
}

// sendHeld sends what it can from the caller's goroutine, which saves a hand-off
// for nearly every reply of a lone master.
func (c *conn) sendHeld() {
	if !c.sending.TryLock() {
		c.wake()
		return
	}
	blockedAt := c.drain()
	c.sending.Unlock()
	if blockedAt != 0 {
		c.wake()
	}
}

// sendAll sends whatever sendHeld leaves, until the connection ends.
func (c *conn) sendAll() {
	defer c.sending.Lock() // for good: the stream must not be used once its handler returns
	for {
		select {
		case <-c.more:
		case <-c.ctx.Done():
			return
		}
		for {
			c.sending.Lock()
			blockedAt := c.drain()
			c.sending.Unlock()
			if blockedAt == 0 {
				break
			}
			if c.reign.WaitHeld(c.ctx, blockedAt) != nil {
				c.close(masters.NotLeader(""))
				return
			}
		}
	}
}

// drain sends messages in order, and returns the index that the next one waits for.
func (c *conn) drain() (blockedAt uint64) {
	for {
		c.mu.Lock()
		if len(c.outbox) == 0 {
			c.mu.Unlock()
			return 0
		}
		next := c.outbox[0]
		if next.index > c.reign.Held() {
			c.mu.Unlock()
			return next.index
		}
		c.outbox[0] = outgoing{}
		c.outbox = c.outbox[1:]
		c.mu.Unlock()
		if next.message.Reply != nil {
			c.calls.Add(-1)
		}
		if err := c.stream.Send(next.message); err != nil {
			c.close(err)
			return 0
		}
	}
}
