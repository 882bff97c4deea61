// Package master runs the server that keeps the namespace and the block map.
package master

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"google.golang.org/grpc"

	"github.com/dfs/dfs/internal/datadir"
	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/master/blocks"
	"github.com/dfs/dfs/master/credentials"
	"github.com/dfs/dfs/master/replica"
	"github.com/dfs/dfs/master/session"
	"github.com/dfs/dfs/master/snapshot"
	"github.com/dfs/dfs/proto/pb"
)

// DefaultLeaseTerm is the longest that a silent client can hold others up.
const DefaultLeaseTerm = 10 * time.Second

// DefaultTokenLife is how long a restricted client can go on reading bytes that are no longer its own.
const DefaultTokenLife = 10 * time.Minute

// Config describes one master.
type Config struct {
	Dir      string
	Listener net.Listener
	// Advertise is the address by which others know this master, if not the listener's.
	Advertise string
	// Peers founds a group of several masters; Join enters an existing one.
	Peers     []string
	Join      string
	Key       *trust.Key
	Log       logrus.FieldLogger
	LeaseTerm time.Duration
	TokenLife time.Duration
	// RepairAfter is how long a chunkd may be silent before its blocks are copied elsewhere.
	RepairAfter time.Duration
	// HTTP is the address of this master's console, if it has one.
	HTTP string
}

// Server is a running master.
type Server struct {
	config  Config
	dir     *datadir.Dir
	replica *replica.Replica
	grpc    *grpc.Server
	// service is set while this master leads.
	service  atomic.Pointer[session.Service]
	running  sync.WaitGroup
	recorder recorder
	ctx      context.Context
	stop     context.CancelCauseFunc
}

// Start opens the directory and serves on the listener.
func Start(config Config) (*Server, error) {
	config.Advertise = cmp.Or(config.Advertise, config.Listener.Addr().String())
	config.LeaseTerm = cmp.Or(config.LeaseTerm, DefaultLeaseTerm)
	config.TokenLife = cmp.Or(config.TokenLife, DefaultTokenLife)
	if err := config.Key.Unrestricted(); err != nil {
		return nil, err
	}
	dir, err := datadir.Open(config.Dir, "master")
	if err != nil {
		return nil, err
	}
	log, err := replica.Open(replica.Config{
		Dir: dir.Path(), Address: config.Advertise, Peers: config.Peers, Join: config.Join, Key: config.Key, Log: config.Log,
	})
	if err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	s := &Server{config: config, dir: dir, replica: log}
	s.grpc = config.Key.NewServer(append(trust.Intercept(s.audit()), grpc.WaitForHandlers(true), config.Key.WithSessions(s.attach))...)
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	log.Register(s.grpc)
	pb.RegisterAdminServer(s.grpc, admin{server: s})
	pb.RegisterWatchServer(s.grpc, watch{server: s})
	pb.RegisterQuotasServer(s.grpc, quotas{admin: admin{server: s}})
	blocks.Register(s.grpc, s.blockMap)
	snapshot.Register(s.grpc, s.snapshots)
	credentials.Register(s.grpc, s.credentials)

	s.running.Go(func() { s.stop(s.grpc.Serve(config.Listener)) })
	s.running.Go(func() { s.stop(s.lead()) })
	s.running.Go(s.record)
	return s, nil
}

// lead serves each reign that this master wins.
func (s *Server) lead() error {
	for {
		reign, err := s.replica.AwaitReign(s.ctx)
		if err != nil {
			return cmp.Or(s.replica.Err(), err)
		}
		service, err := session.New(reign, session.Config{
			Key: s.config.Key, Log: s.config.Log, Term: s.config.LeaseTerm, TokenLife: s.config.TokenLife, Masters: s.replica.Members, RepairAfter: s.config.RepairAfter,
		})
		if err == nil {
			s.recorder.begin()
			s.service.Store(service)
			// Run may wait for a disk that hangs, and callers must be sent on at once.
			retire := func() { s.service.CompareAndSwap(service, nil) }
			context.AfterFunc(reign.Context(), retire)
			service.Run()
			retire()
		} else if reign.Context().Err() == nil {
			return err
		}
	}
}

func (s *Server) current() (*session.Service, error) {
	if service := s.service.Load(); service != nil {
		return service, nil
	}
	return nil, masters.NotLeader(s.replica.Leader())
}

func (s *Server) blockMap() (*blocks.Manager, error) {
	service, err := s.current()
	if err != nil {
		return nil, err
	}
	return service.Blocks(), nil
}

func (s *Server) credentials() (*credentials.Registry, error) {
	service, err := s.current()
	if err != nil {
		return nil, err
	}
	return service.Credentials(), nil
}

func (s *Server) snapshots() (*snapshot.Manager, error) {
	service, err := s.current()
	if err != nil {
		return nil, err
	}
	return service.Snapshots(), nil
}

// Done is closed when the server stops, also by itself.
func (s *Server) Done() <-chan struct{} { return s.ctx.Done() }

// Err is why the server stopped by itself.
func (s *Server) Err() error {
	if err := context.Cause(s.ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// Close hands leadership over, and stops the server.
func (s *Server) Close() error {
	s.stop(nil)
	err := s.replica.Close()
	s.grpc.Stop()
	s.running.Wait()
	return errors.Join(err, s.dir.Close())
}
