// Package chunkd assembles a block server from its directories, its store, its
// data port and the agent that speaks to the masters.
package chunkd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"strconv"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"github.com/dfs/dfs/chunkd/agent"
	"github.com/dfs/dfs/chunkd/gate"
	"github.com/dfs/dfs/chunkd/store"
	"github.com/dfs/dfs/chunkd/transfer"
	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/pb"
)

// The defaults of Config.
const (
	DefaultScrubPeriod    = 7 * 24 * time.Hour
	DefaultBackgroundRate = transfer.DefaultBackgroundRate
)

// Config describes a chunkd.
type Config struct {
	// Dirs has one data directory for each disk.
	Dirs []string
	// Listener belongs to the server once Start has succeeded.
	Listener net.Listener
	// Advertise is where clients find the chunkd. The default is the listener's
	// address, or for a wildcard the address by which it reaches the master, or
	// that master's name if they share a host.
	Advertise string
	Rack      string
	Masters   []string
	Key       *trust.Key
	Log       logrus.FieldLogger
	// ScrubPeriod is how often every replica is verified at least.
	ScrubPeriod time.Duration
	// BackgroundRate is the bytes per second that repair, compaction and scrubbing share.
	BackgroundRate int64
}

// Server is a running chunkd.
type Server struct {
	config      Config
	disks       *disks
	speaker     atomic.Pointer[agent.Agent]
	stop        context.CancelFunc
	ready, done chan struct{}
	err         error // Set before done is closed.
}

// Start locks the directories, and registers in the background. It writes nothing
// lasting to a directory before the leader has accepted it.
func Start(config Config) (*Server, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	disks, err := openDisks(config.Dirs, config.Log)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{config: config, disks: disks, stop: stop, ready: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(s.done)
		err := s.run(ctx)
		config.Listener.Close() // The data port may have done so.
		s.err = errors.Join(err, disks.close())
	}()
	return s, nil
}

func (c *Config) complete() error {
	if len(c.Dirs) == 0 || len(c.Masters) == 0 || c.Listener == nil || c.Key == nil {
		return errors.New("a chunkd needs a data directory, a master, a listener and a key")
	}
	if err := c.Key.Unrestricted(); err != nil {
		return err
	}
	c.Advertise = cmp.Or(c.Advertise, c.Listener.Addr().String())
	_, port, err := net.SplitHostPort(c.Advertise)
	if number, _ := strconv.ParseUint(port, 10, 32); err != nil || number == 0 || number > math.MaxUint16 {
		return fmt.Errorf("--advertise %q is not HOST:PORT", c.Advertise)
	}
	if !utf8.ValidString(c.Rack + c.Advertise) {
		return fmt.Errorf("--rack %q and --advertise %q must be UTF-8", c.Rack, c.Advertise)
	}
	c.ScrubPeriod = cmp.Or(c.ScrubPeriod, DefaultScrubPeriod)
	if c.Log == nil {
		c.Log = logrus.StandardLogger()
	}
	return nil
}

// Ready is closed once the leader has registered the chunkd.
func (s *Server) Ready() <-chan struct{} { return s.ready }

// Done is closed once the chunkd has stopped.
func (s *Server) Done() <-chan struct{} { return s.done }

// Err says why the chunkd has stopped by itself, if it has.
func (s *Server) Err() error {
	select {
	case <-s.done:
		return s.err
	default:
		return nil
	}
}

// Close stops the chunkd, with its replicas synced. The failure of a chunkd that
// had stopped already is left to Err.
func (s *Server) Close() error {
	if s.Err() != nil {
		return nil
	}
	s.stop()
	<-s.done
	return s.err
}

func (s *Server) run(ctx context.Context) error {
	pool := masters.New(s.config.Key, s.config.Masters)
	defer pool.Close()
	cluster, err := agent.Introduce(ctx, pool, s.registration(), s.config.Log)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	if err := s.disks.identify(cluster); err != nil {
		return err
	}
	replicas, err := store.Open(store.Config{Dirs: s.disks.paths(), Log: s.config.Log})
	if err != nil {
		return err
	}
	return errors.Join(unlessStopped(ctx, s.serve(ctx, pool, replicas)), replicas.Close())
}

func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (s *Server) registration() *pb.Registration {
	r := s.disks.describe()
	r.Address, r.Rack, r.Incarnation = s.config.Advertise, s.config.Rack, newID()
	return r
}

func (s *Server) serve(ctx context.Context, pool *masters.Pool, replicas *store.Store) error {
	registration := s.registration()
	guests := gate.New()
	port := transfer.New(transfer.Config{Store: replicas, Key: s.config.Key, Gate: guests, Node: registration.Node, Log: s.config.Log, BackgroundRate: s.config.BackgroundRate})
	speaker := agent.New(agent.Config{
		Masters: pool, Registration: registration, Store: replicas, Transfers: port, Gate: guests,
		SaveEpoch: s.disks.saveEpoch, Log: s.config.Log,
	})
	s.speaker.Store(speaker)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return port.Serve(s.config.Listener) })
	group.Go(func() error { return speaker.Run(ctx) })
	group.Go(func() error { speaker.Scrub(ctx, s.config.ScrubPeriod); return nil })
	select {
	case <-speaker.Ready():
		close(s.ready)
		<-ctx.Done()
	case <-ctx.Done():
	}
	port.Close()
	return group.Wait()
}
