// Package session keeps a client's session with the master alive, through broken
// connections and changes of leader, and runs each call on it exactly once.
package session

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/internal/quick"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/internal/wake"
	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/proto/stream"
)

// ErrClosed is the result of a call on a closed session.
var ErrClosed = errors.New("the client is closed")

// Holder keeps what the session's leases cover. Its methods, and the functions
// that receive replies, run one at a time, in the master's order.
type Holder interface {
	// Recall must not block.
	Recall(*pb.Recall)
	// Suspend gives up all read leases, and returns what is left.
	Suspend() []*pb.Claim
	// Resume learns which claims were upheld.
	Resume([]*pb.Claim, *pb.Welcome)
}

// Config says how to reach the cluster.
type Config struct {
	Masters []string
	Key     *trust.Key
	Name    string
	Log     logrus.FieldLogger
	// Witness may be nil.
	Witness Witness
}

// Session is safe for concurrent use.
type Session struct {
	config  Config
	holder  Holder
	pool    *masters.Pool
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	born time.Time
	// validUntil is the age of the session at which its leases run out.
	validUntil                 atomic.Int64
	calls, durable, reconnects atomic.Uint64
	// admitted has an element for each ordinary call in flight.
	admitted chan struct{}
	// urgent asks for the queued returns to be sent.
	urgent  wake.Signal
	surveys chan *pb.Survey

	// mu also orders the messages on the stream, which is nil between links.
	mu        sync.Mutex
	stream    *stream.Conn
	pump      *quick.Pump
	seq       uint64
	pending   map[uint64]*Call
	freeSlots []uint32
	returns   []*pb.Return
	closed    bool
	// barred is why no master will have the session back.
	barred error

	// hello is what the next connection resumes. Only the connecting goroutine uses it.
	hello *pb.Hello
}

// New returns a session that is yet to be opened.
func New(config Config, holder Holder) *Session {
	if config.Witness == nil {
		config.Witness = mute{}
	}
	s := &Session{
		config: config, holder: holder, pool: masters.New(config.Key, config.Masters), born: time.Now(),
		admitted: make(chan struct{}, pb.MaxSlots/2), urgent: wake.NewSignal(), surveys: make(chan *pb.Survey, 1),
		pending: map[uint64]*Call{}, hello: &pb.Hello{Name: config.Name},
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s
}

// Open waits for a master to accept the session, until ctx ends.
func (s *Session) Open(ctx context.Context) error {
	link, err := s.connect(ctx)
	if err != nil {
		s.stop()
		s.pool.Close()
		return err
	}
	s.running.Go(func() { s.maintain(link) })
	return nil
}

// Now is the monotonic clock on which leases are timed.
func (s *Session) Now() time.Duration { return time.Since(s.born) }

// ValidUntil is the time until which the session's leases can be trusted.
func (s *Session) ValidUntil() time.Duration { return time.Duration(s.validUntil.Load()) }

// Durable is an index up to which the master's log is known to be on disk.
func (s *Session) Durable() uint64 { return s.durable.Load() }

// Calls counts the requests made to the master.
func (s *Session) Calls() uint64 { return s.calls.Load() }

// Return queues a returned lease, ahead of any later call. Unless it is urgent, it
// waits for a message to ride on. It does not block.
func (s *Session) Return(r *pb.Return, urgent bool) {
	const batch = 1024
	s.mu.Lock()
	s.returns = append(s.returns, r)
	urgent = urgent || len(s.returns) >= batch
	s.mu.Unlock()
	if urgent {
		s.urgent.Raise()
	}
}

// queue needs the mutex, and returns the stream to flush without it. A message that
// gets lost is made up for when the session resumes.
func (s *Session) queue(message *pb.ToMaster) *stream.Conn {
	if s.stream != nil {
		message.Returns, s.returns = s.returns, nil
		s.stream.Queue(message)
	}
	return s.stream
}

// send reports whether there was a stream.
func (s *Session) send(message *pb.ToMaster) bool {
	s.mu.Lock()
	out := s.queue(message)
	s.mu.Unlock()
	if out != nil {
		out.Flush()
	}
	return out != nil
}

// Close ends the session. If the master is away, it is left to lapse.
func (s *Session) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	deadline := time.AfterFunc(attemptTimeout, s.stop)
	defer deadline.Stop()
	if !s.send(&pb.ToMaster{Goodbye: true}) {
		s.stop()
	}
	s.running.Wait()
	s.stop()
	s.pool.Close()
	s.failPending(ErrClosed, func(*Call) bool { return true })
}

func (s *Session) isClosed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}
