package session

import (
	"context"
	"math"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dfs/dfs/internal/quick"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/internal/wake"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/replica"
	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/proto/stream"
)

const (
	// maxCalls bounds a connection's calls that are parked or not yet answered.
	maxCalls = 1 << 16
	// maxBatch bounds the requests that share one write to the log and to the socket.
	maxBatch = 32
	// quickSync is how long a sync may take for a connection's other calls to wait behind it.
	quickSync = time.Millisecond
	// smallMessage fits the buffer of a socket that is nearly empty.
	smallMessage = 2 << 10
)

// conn is one stream of a session.
type conn struct {
	stream  *stream.Conn
	reign   *replica.Reign
	client  netip.Addr
	ctx     context.Context
	close   context.CancelFunc
	session *session
	// credential is nil for a holder of the cluster key. All connections of a session have the same.
	credential *trust.Credential
	// calls counts the requests whose replies have not been sent.
	calls atomic.Int32
	// renewing is set while a heartbeat waits for the quorum.
	renewing atomic.Bool

	// The service's mutex guards these. waiting has the parked calls by number.
	waiting map[uint64]*call
	heard   bool
	// located has the blocks that lookups have named since the last heartbeat.
	located map[uint64]bool

	more    wake.Signal
	sending sync.Mutex
	leaving []outgoing

	mu     sync.Mutex
	outbox []outgoing
}

// outgoing is a message that may leave once the log holds index.
type outgoing struct {
	message *pb.ToClient
	index   uint64
}

// Attach serves a connection until it, its session or the reign ends.
func (s *Service) Attach(socket *stream.Conn, credential *trust.Credential, hello *pb.Hello) {
	c := &conn{stream: socket, credential: credential, reign: s.reign, waiting: map[uint64]*call{}, located: map[uint64]bool{}, more: wake.NewSignal()}
	c.ctx, c.close = context.WithCancel(s.reign.Context())
	context.AfterFunc(c.ctx, func() { _ = socket.Close() })
	if tcp, ok := socket.RemoteAddr().(*net.TCPAddr); ok {
		c.client = tcp.AddrPort().Addr().Unmap()
	}
	quick.Linger(socket.Conn)
	var sender sync.WaitGroup
	if s.welcome(c, hello) == nil {
		sender.Go(c.sendAll)
		s.receive(c)
	}
	c.close()
	sender.Wait()
	s.mu.Lock()
	defer s.unlock(nil)
	s.detach(c)
}

func (s *Service) receive(c *conn) {
	for count := 1; ; count++ {
		message := new(pb.ToMaster)
		switch {
		case c.stream.Receive(message) != nil, s.reign.Throttle(c.ctx) != nil:
			return
		case message.Request != nil && c.calls.Add(1) > maxCalls:
			return
		case message.Goodbye:
			s.goodbye(c)
			return
		}
		s.mu.Lock()
		if c.attached() {
			s.handle(c, message)
		}
		switch {
		case count%maxBatch != 0 && c.stream.Ready():
			s.mu.Unlock()
		case message.Request.GetCommit().GetSync() && time.Duration(s.syncTime.Load()) < quickSync:
			s.unlockSynced(c)
		default:
			s.unlock(c)
		}
	}
}

// unlockSynced is like unlock, but first makes the log durable, and says so.
func (s *Service) unlockSynced(c *conn) {
	index, err := s.update(func(kv.Txn) error { return nil })
	s.notify = slices.DeleteFunc(s.notify, func(other *conn) bool { return other == c })
	s.unlock(nil)
	if err == nil && s.awaitDurable(c, index) == nil {
		c.stream.Queue(&pb.ToClient{Durable: index})
	}
	c.sendHeld()
}

func (s *Service) awaitDurable(c *conn, index uint64) error {
	began := time.Now()
	err := s.reign.WaitDurable(c.ctx, index)
	waited := time.Since(began)
	s.meters.Syncs.Observe(waited)
	s.syncTime.Store((7*s.syncTime.Load() + int64(waited)) / 8)
	return err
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
		s.meters.Calls.Add(1)
		s.run(&call{conn: c, request: message.Request})
	}
	if waiter := c.waiting[message.Cancel]; waiter != nil {
		s.interrupt(waiter)
	}
	c.session.observed.note(message)
	if message.Heartbeat != 0 {
		clear(c.located)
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
	c.close()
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

// sendHeld sends what it can from the caller's goroutine, which saves a hand-off
// for nearly every reply of a lone master.
func (c *conn) sendHeld() {
	if c.drain() != 0 {
		c.more.Raise()
	}
}

// sendAside is sendHeld for the goroutine of another connection, which must not
// come to wait for this client. It saves two hand-offs for each recall.
func (c *conn) sendAside() {
	if c.sending.TryLock() {
		defer c.sending.Unlock()
		c.mu.Lock()
		small := len(c.outbox) == 1 && c.outbox[0].index <= c.reign.Held() && c.outbox[0].message.SizeVT() <= smallMessage
		c.mu.Unlock()
		if small && quick.Roomy(c.stream.Conn) && c.sendFirst(1) == 0 {
			return
		}
	}
	c.more.Raise()
}

// sendAll sends whatever sendHeld leaves, until the connection ends.
func (c *conn) sendAll() {
	for {
		select {
		case <-c.more:
		case <-c.ctx.Done():
			return
		}
		for blockedAt := c.drain(); blockedAt != 0; blockedAt = c.drain() {
			if c.reign.WaitHeld(c.ctx, blockedAt) != nil {
				return
			}
		}
	}
}

// drain sends messages in order, and returns the index that the next one waits for.
func (c *conn) drain() (blockedAt uint64) {
	c.sending.Lock()
	defer c.sending.Unlock()
	return c.sendFirst(math.MaxInt)
}

// sendFirst is drain for at most so many messages. The caller holds c.sending.
func (c *conn) sendFirst(most int) (blockedAt uint64) {
	c.mu.Lock()
	held, count := c.reign.Held(), 0
	for count < min(len(c.outbox), most) && c.outbox[count].index <= held {
		count++
	}
	if count < len(c.outbox) {
		blockedAt = c.outbox[count].index
	}
	c.leaving = append(c.leaving[:0], c.outbox[:count]...)
	c.outbox = slices.Delete(c.outbox, 0, count)
	c.mu.Unlock()

	for _, next := range c.leaving {
		if next.message.Reply != nil {
			c.calls.Add(-1)
		}
		c.stream.Queue(next.message)
	}
	clear(c.leaving)
	c.stream.Flush()
	return blockedAt
}
