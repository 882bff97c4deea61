// Package session serves clients during one reign of a master. It runs their
// operations one at a time against the namespace, exactly once, and keeps their
// caches coherent by recalling leases first.
//
// An operation never blocks the service. If leases are in its way, its transaction
// is discarded and the call is parked, to be evaluated anew when one comes back.
package session

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/dfs/dfs/internal/filelock"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/master/blocks"
	"github.com/dfs/dfs/master/credentials"
	"github.com/dfs/dfs/master/history"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/lease"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/master/replica"
	"github.com/dfs/dfs/master/snapshot"
	"github.com/dfs/dfs/proto/pb"
)

// Config is what a Service needs besides its reign.
type Config struct {
	Key *trust.Key
	Log logrus.FieldLogger
	// Term is how long a heartbeat keeps a session's leases.
	Term time.Duration
	// TokenLife is how long a restricted client can read bytes without asking again.
	TokenLife time.Duration
	// RepairAfter is the block map's DeadAfter.
	RepairAfter time.Duration
	// Masters lists the addresses of the group, for clients to fail over to.
	Masters func() []string
}

// A hold costs about 100 bytes. Clients return leases long before the first limit.
var leaseLimits = lease.Limits{PerSession: 400_000, Total: 3_000_000}

// Service is the state of one reign.
type Service struct {
	config      Config
	reign       *replica.Reign
	blocks      *blocks.Manager
	snapshots   *snapshot.Manager
	credentials *credentials.Registry
	// background counts the goroutines that work for calls.
	background sync.WaitGroup
	// syncTime is a moving average of the waits for the log, in nanoseconds.
	syncTime atomic.Int64
	meters   Meters

	// mu serializes transactions, and guards everything below.
	mu         sync.Mutex
	ids        ids
	sessions   map[uint64]*session
	leases     *lease.Table
	contention lease.Contention
	locks      map[uint64]filelock.Table
	parked     map[uint64]*queue
	// obstructed has the time since which restricted sessions have kept others from locking an inode.
	obstructed map[uint64]time.Time
	// unnamed has the inodes without names that quotas count.
	unnamed map[uint64]bool
	// awaited counts the sessions that may still hold leases of an earlier reign.
	// While there are any, the grace lasts and most calls are parked.
	awaited int
	// notify lists the connections that have something new to send.
	notify  []*conn
	stopped bool
}

// New loads the stored state. The caller must then call Run.
func New(reign *replica.Reign, config Config) (*Service, error) {
	s := &Service{
		config: config, reign: reign,
		sessions: map[uint64]*session{}, contention: lease.Contention{},
		locks: map[uint64]filelock.Table{}, parked: map[uint64]*queue{},
		obstructed: map[uint64]time.Time{}, unnamed: map[uint64]bool{},
		leases: lease.New(leaseLimits),
	}
	_, err := s.Update(func(tx kv.Txn) error {
		s.loadSessions(tx, time.Now())
		ns := s.namespace(tx, time.Now().UnixNano())
		ns.Format()
		ns.Finish()
		return nil
	})
	if err != nil {
		return nil, err
	}
	s.credentials, err = credentials.Load(s, credentials.Config{Key: config.Key, LeaseTerm: config.Term, TokenLife: config.TokenLife})
	if err != nil {
		return nil, err
	}
	s.blocks, err = blocks.New(s, blocks.Config{Key: config.Key, Log: config.Log, Members: config.Masters, Roster: s.credentials.Roster, DeadAfter: config.RepairAfter})
	if err == nil {
		s.snapshots, err = snapshot.New(reign.Context(), snapshotHost{s}, s.blocks, config.Log)
	}
	return s, err
}

// Blocks is the block map of this reign.
func (s *Service) Blocks() *blocks.Manager { return s.blocks }

// Run does the background work until the reign ends.
func (s *Service) Run() {
	ctx := s.reign.Context()
	s.background.Go(func() { s.blocks.Run(ctx) })
	s.background.Go(func() { s.tidy(ctx) })
	s.background.Go(func() { s.recount(ctx) })
	s.background.Go(func() { s.compact(ctx) })
	s.background.Go(s.snapshots.Run)
	s.watchSessions(ctx)
	s.mu.Lock()
	s.stopped = true
	s.mu.Unlock()
	s.background.Wait()
}

// spawn runs work without the mutex, which the caller holds.
func (s *Service) spawn(work func()) {
	if !s.stopped {
		s.background.Go(work)
	}
}

// unlock releases the mutex, and passes on the entries and messages made under
// it. The caller sends those of its own connection, if it has one.
func (s *Service) unlock(own *conn) {
	var few [4]*conn
	notify := append(few[:0], s.notify...)
	s.notify = s.notify[:0]
	s.mu.Unlock()
	s.reign.Flush()
	for _, c := range notify {
		if c != own {
			c.sendAside()
		}
	}
	if own != nil {
		own.sendHeld()
	}
}

func (s *Service) namespace(tx kv.Txn, now int64) *namespace.Tx {
	versioned := history.Wrap(tx)
	return &namespace.Tx{KV: versioned, History: versioned, Blocks: s.blocks, NewID: s.NewID, Now: now}
}

// Update runs change in a transaction, which is committed unless change fails.
func (s *Service) Update(change func(kv.Txn) error) (index uint64, err error) {
	if err := s.reign.Throttle(s.reign.Context()); err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.unlock(nil)
	return s.update(change)
}

func (s *Service) update(change func(kv.Txn) error) (index uint64, err error) {
	tx, err := s.begin()
	if err != nil {
		return 0, err
	}
	if refusal := change(tx); refusal != nil {
		if index, err = tx.Discard(); err != nil {
			return 0, err
		}
		return index, refusal
	}
	return tx.Commit()
}

// WaitDurable waits until the entry would survive a power cut.
func (s *Service) WaitDurable(ctx context.Context, index uint64) error {
	return s.reign.WaitDurable(ctx, index)
}

// ClusterID identifies the cluster.
func (s *Service) ClusterID() uint64 { return s.reign.ClusterID() }

// DropTail removes bytes that a power cut took from a file. They are gone whatever
// clients have cached, so the recall need not come first.
func (s *Service) DropTail(tx kv.Txn, ino, block, length uint64) (done bool) {
	ns := &namespace.Tx{KV: tx, Blocks: s.blocks, NewID: s.NewID} // snapshots lose them too
	done = ns.DropTail(ino, block, length)
	ns.Finish()
	s.recall(0, ino, pb.Level_PIN)
	return done
}
