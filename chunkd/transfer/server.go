// Package transfer moves block bytes in and out of a chunkd's store: it
// receives pipelines, serves reads, and copies blocks from other chunkds.
package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/sirupsen/logrus"

	"github.com/dfs/dfs/chunkd/gate"
	"github.com/dfs/dfs/chunkd/store"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/packet/link"
)

// DefaultBackgroundRate is in bytes per second.
const DefaultBackgroundRate = 100 << 20

const (
	defaultMaxPipelines = 512
	defaultStall        = time.Minute

	maxReads       = 128
	maxCopies      = 8
	maxConnections = 4096
	maxHandshakes  = 1024

	// A peer that sends nothing for idleLimit, or takes nothing for
	// writeTimeout, loses its connection.
	idleLimit    = time.Minute
	writeTimeout = 20 * time.Second
	acceptPause  = 50 * time.Millisecond
)

// Config configures a Server. Zero values give the defaults.
type Config struct {
	Store *store.Store
	Key   *trust.Key
	// Gate admits restricted clients; by default none.
	Gate *gate.Gate
	// Node is this chunkd's id. Requests meant for another are refused.
	Node uint64
	Log  logrus.FieldLogger
	// BackgroundRate is the bytes per second that copies and checks share.
	BackgroundRate int64
	// MaxPipelines is how many blocks may be received at once.
	MaxPipelines int
	// Silence is how long the next node of a pipeline may send nothing.
	Silence time.Duration
	// Stall is how long a disk may take over one packet or sync.
	Stall time.Duration
}

// Server is the data port of a chunkd.
type Server struct {
	cfg      Config
	peers    *link.Pool
	throttle throttle
	life     context.Context
	end      context.CancelFunc
	handlers sync.WaitGroup

	// A pipeline that waited for a slot would hold slots on the nodes before
	// it, and two such could wait for each other. So it is refused instead.
	pipelines     chan struct{}
	reads, copies chan struct{}
	connections   atomic.Int32
	count         Counters

	mu sync.Mutex
	// Strangers who never finish a handshake are pushed out by newcomers.
	handshakes *simplelru.LRU[net.Conn, context.CancelFunc]
}

// New returns a server for cfg.Store, which must outlive it.
func New(cfg Config) *Server {
	if cfg.Log == nil {
		cfg.Log = logrus.StandardLogger()
	}
	if cfg.Gate == nil {
		cfg.Gate = gate.New()
	}
	cfg.Silence = cmp.Or(cfg.Silence, link.DefaultSilence)
	cfg.Stall = cmp.Or(cfg.Stall, defaultStall)
	s := &Server{
		cfg:       cfg,
		peers:     link.NewPool(cfg.Key),
		throttle:  newThrottle(cmp.Or(cfg.BackgroundRate, DefaultBackgroundRate)),
		pipelines: make(chan struct{}, cmp.Or(cfg.MaxPipelines, defaultMaxPipelines)),
		reads:     make(chan struct{}, maxReads),
		copies:    make(chan struct{}, maxCopies),
	}
	s.peers.Silence = cfg.Silence
	s.life, s.end = context.WithCancel(context.Background())
	// NewLRU fails only for a size below one.
	s.handshakes, _ = simplelru.NewLRU(maxHandshakes, func(_ net.Conn, cancel context.CancelFunc) { cancel() })
	return s
}

// Load is the number of transfers in progress.
func (s *Server) Load() int { return len(s.pipelines) + len(s.reads) + len(s.copies) }

// Close ends all transfers and waits for them.
func (s *Server) Close() {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.peers.Close()
	s.handlers.Wait()
}

// enter registers work that Close must wait for, unless it is too late.
func (s *Server) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return false
	}
	s.handlers.Add(1)
	return true
}

// Serve answers connections until Close, and then returns nil. It closes l.
func (s *Server) Serve(l net.Listener) error {
	if !s.enter() {
		_ = l.Close()
		return nil
	}
	defer s.handlers.Done()
	defer func() { _ = l.Close() }()
	defer context.AfterFunc(s.life, func() { _ = l.Close() })()
	for {
		raw, err := l.Accept()
		switch {
		case err == nil:
			s.handlers.Go(func() { s.handle(raw) })
		case s.life.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default: // a shortage of descriptors or memory passes
			s.cfg.Log.WithError(err).Debug("accepting a connection")
			time.Sleep(acceptPause)
		}
	}
}

func (s *Server) handle(raw net.Conn) {
	defer func() { _ = raw.Close() }()
	defer context.AfterFunc(s.life, func() { _ = raw.Close() })()
	socket, credential, err := s.authenticate(raw)
	if err == nil {
		defer s.connections.Add(-1)
		if err = packet.Busy; s.connections.Add(1) <= maxConnections {
			err = s.converse(link.NewConn(socket), credential)
		}
	}
	s.cfg.Log.WithError(err).Debugf("connection from %v ended", raw.RemoteAddr())
}

func (s *Server) authenticate(raw net.Conn) (net.Conn, *trust.Credential, error) {
	ctx, cancel := context.WithCancel(s.life)
	s.mu.Lock()
	s.handshakes.Add(raw, cancel)
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.handshakes.Remove(raw)
	}()
	return s.cfg.Key.Accept(ctx, raw)
}

// converse serves one exchange after another.
func (s *Server) converse(c *link.Conn, credential *trust.Credential) error {
	c.WriteTimeout = writeTimeout
	c.Watch(idleLimit/2, link.Limit(idleLimit))
	var g *guest
	if credential != nil {
		admitted, err := s.cfg.Gate.Enter(s.life, credential.ID, c.Close)
		if err != nil {
			return err
		}
		defer admitted.Leave()
		g = &guest{Guest: admitted}
	}
	reads := sender{server: s, conn: c, guest: g}
	for {
		f, err := c.Next()
		if err != nil {
			return err
		}
		switch {
		case f.Kind == packet.KindRead:
			err = reads.serve(f)
		case f.Kind == packet.KindOpen:
			err = s.receive(c, f, g)
		case f.Kind == packet.KindFind: // Whoever can open one replica can read the whole disk anyway.
			err = s.find(c, f)
		case g != nil && f.Kind == packet.KindTokens:
			err = g.tokens.Decode(f)
		case g != nil: // A guest gets no further than this.
			err = fmt.Errorf("%w: kind %d needs the cluster key", packet.Denied, f.Kind)
		case f.Kind == packet.KindSync:
			err = s.sync(c, f)
		default:
			err = fmt.Errorf("%w: kind %d begins no exchange", packet.ErrMalformed, f.Kind)
		}
		if err != nil {
			return err
		}
	}
}

func (s *Server) sync(c *link.Conn, f packet.Frame) error {
	var request packet.Sync
	if err := request.Decode(f); err != nil {
		return err
	}
	acks := s.newAcker(c, 1)
	if request.Node != s.cfg.Node {
		acks.fail(0, packet.WrongNode)
		return packet.WrongNode
	}
	acks.enterDisk()
	synced, err := s.cfg.Store.Sync(request.Block, request.Length)
	if err != nil {
		acks.fail(0, statusOf(err))
		return err
	}
	acks.advance(local, mark{synced: synced, last: true})
	return acks.err()
}

// statusOf is what a peer is told about an error of the store.
func statusOf(err error) packet.Status {
	if status, ok := errors.AsType[packet.Status](err); ok {
		return status
	}
	return packet.DiskError
}
