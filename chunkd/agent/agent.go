// Package agent is a chunkd's side of its stream to the leader: it registers,
// reports replicas, and runs the tasks that it is given. It also scrubs.
package agent

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/dfs/dfs/chunkd/gate"
	"github.com/dfs/dfs/chunkd/store"
	"github.com/dfs/dfs/chunkd/transfer"
	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/pb"
)

const (
	// A leader that has missed three ticks is left for another master. A lone one
	// gets longer, since there is nowhere else to go.
	patience     = 1500 * time.Millisecond
	lonePatience = 5 * time.Second
	// quietOutage is how long the masters may be away before that is logged.
	quietOutage = 5 * time.Second
)

var errLeaderSilent = status.Error(codes.DeadlineExceeded, "the master does not answer")

// Transfers is the chunkd's data port.
type Transfers interface {
	Fetch(ctx context.Context, block *pb.Block, length uint64) error
	Compose(ctx context.Context, id, stamp uint64, parts []transfer.Part) error
	Verify(ctx context.Context, id uint64) error
	Load() int
	Counters() *transfer.Counters
}

// Config is the chunkd that an Agent speaks for.
type Config struct {
	Masters *masters.Pool
	// Registration's epoch is the stored one, and its stats count the disks that
	// the store does not know.
	Registration *pb.Registration
	Store        *store.Store
	Transfers    Transfers
	// SaveEpoch stores an epoch. Calls come one at a time, with growing epochs.
	SaveEpoch func(uint64) error
	Gate      *gate.Gate
	Log       logrus.FieldLogger
}

// Agent keeps a chunkd registered with whichever master leads.
type Agent struct {
	Config
	ready     chan struct{}
	markReady func()
	attending atomic.Bool

	mu    sync.Mutex
	epoch uint64
}

// New returns an agent that is not running yet.
func New(config Config) *Agent {
	a := &Agent{Config: config, ready: make(chan struct{}), epoch: config.Registration.GetEpoch()}
	a.markReady = sync.OnceFunc(func() { close(a.ready) })
	return a
}

// Ready is closed once the chunkd has registered for the first time.
func (a *Agent) Ready() <-chan struct{} { return a.ready }

// Attending reports whether a leader has registered the chunkd and still talks to it.
func (a *Agent) Attending() bool { return a.attending.Load() }

// Run attends the leader until ctx ends or the chunkd is refused.
func (a *Agent) Run(ctx context.Context) error {
	return onLeader(ctx, a.Masters, a.Log, a.attend)
}

// Introduce has the leader check a chunkd's directories, and returns the
// cluster's id. It waits through outages.
func Introduce(ctx context.Context, pool *masters.Pool, r *pb.Registration, log logrus.FieldLogger) (cluster uint64, err error) {
	err = onLeader(ctx, pool, log, func(ctx context.Context, leader pb.NodesClient, _ func()) error {
		reply, err := leader.Introduce(ctx, r)
		cluster = reply.GetCluster()
		return err
	})
	return cluster, err
}

// exchange talks to a master. It calls heard for each sign of life; without any,
// its context ends.
type exchange func(ctx context.Context, leader pb.NodesClient, heard func()) error

// onLeader repeats an exchange until it succeeds or is refused.
func onLeader(ctx context.Context, pool *masters.Pool, log logrus.FieldLogger, talk exchange) error {
	lastHeard, warned := time.Now(), false
	return pool.Do(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		watchdog := time.AfterFunc(patienceWith(pool), func() { cancel(errLeaderSilent) })
		defer watchdog.Stop()

		err := talk(ctx, pb.NewNodesClient(conn), func() {
			watchdog.Reset(patienceWith(pool))
			if warned {
				log.WithField("master", conn.Target()).Info("the master is back")
			}
			lastHeard, warned = time.Now(), false
		})
		if err == nil {
			return nil
		}
		if context.Cause(ctx) == errLeaderSilent {
			err = errLeaderSilent
		}
		err = classify(err)
		if status.Code(err) != codes.Unknown && !warned && time.Since(lastHeard) > quietOutage {
			log.WithError(err).Warn("no master leads or answers; still trying")
			warned = true
		}
		return err
	})
}

func patienceWith(pool *masters.Pool) time.Duration {
	if pool.Len() == 1 {
		return lonePatience
	}
	return patience
}

// classify turns a refusal into a plain error, which the pool returns, and every
// other failure into an outage, which it waits out.
func classify(err error) error {
	if trust.IsRefused(err) {
		return err
	}
	switch status.Code(err) {
	case codes.PermissionDenied, codes.InvalidArgument, codes.Unimplemented:
		return fmt.Errorf("the master refuses this chunkd: %s", status.Convert(err).Message())
	case codes.Unavailable, codes.DeadlineExceeded:
		return err
	}
	return status.Error(codes.Unavailable, err.Error())
}

func (a *Agent) registration() *pb.Registration {
	r := proto.CloneOf(a.Registration)
	r.Stats = a.Stats()
	a.mu.Lock()
	defer a.mu.Unlock()
	r.Epoch = a.epoch
	return r
}

// adopt stores an epoch. Failing to is no reason to stop serving: it only narrows
// the check for a master on old metadata.
func (a *Agent) adopt(epoch uint64) {
	defer a.markReady()
	a.mu.Lock()
	defer a.mu.Unlock()
	if epoch > a.epoch {
		a.epoch = epoch
		if err := a.SaveEpoch(epoch); err != nil {
			a.Log.WithError(err).Warn("cannot store the master's epoch")
		}
	}
}
