// Package replica keeps the master's keys alike on a group of masters, of which
// a lone master is the smallest.
//
// The leader evaluates each transaction once, against the store and an overlay,
// into a write set. Write sets go through Raft, and every member applies them
// to its store in large batches, off the reply path. The log has two marks:
//
//   - An entry is durable once Raft has committed it, which takes a sync on a
//     majority. It then survives a power cut of the whole cluster.
//   - An entry is held once every voter has accepted it in the leader's term and
//     passed it to write(2), or once it is durable. It then survives the kill of
//     any processes and, with several masters, the loss of any one machine. A
//     majority would not do: one of them could lose power, and then elect a
//     member that never had the entry.
//
// Raft hears only of synced entries, so held does not touch its safety.
package replica

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/internal/wake"
	"github.com/dfs/dfs/master/replica/reserve"
	"github.com/dfs/dfs/master/replica/store"
	"github.com/dfs/dfs/master/wal"
	"github.com/dfs/dfs/proto/pb"
)

var (
	// ErrClosed is the result of using a replica that has been closed.
	ErrClosed = errors.New("the master is shutting down")
	// ErrDeposed is the result of using a reign that has ended.
	ErrDeposed = errors.New("this master no longer leads")
)

// Config describes one member. With neither Peers nor Join, an empty directory
// starts a new cluster. One that belongs to a cluster needs neither.
type Config struct {
	// Dir must be locked by the caller.
	Dir string
	// Address is where the other members reach this one.
	Address string
	// Peers lists the founding members, this one among them. The cluster is
	// born once they are all up.
	Peers []string
	// Join is the address of any member of a running cluster.
	Join string
	Key  *trust.Key
	Log  logrus.FieldLogger

	tuning *tuning // nil gives the defaults
}

// Replica is one member of the group.
//
// Raft has no goroutine of its own: whoever has input for it takes mu, steps it
// and does the work that results. Only syncs and the store's writes, which are
// slow, happen outside mu.
type Replica struct {
	cfg     Config
	tuning  tuning
	log     logrus.FieldLogger
	wal     *wal.Log
	reserve *reserve.Reserve

	ctx     context.Context // ends on Close or a fatal error
	stop    context.CancelCauseFunc
	workers sync.WaitGroup
	close   func() error

	syncNow, applyNow, admitNow wake.Signal
	syncTimer                   *time.Timer
	ticker                      *time.Ticker

	// These are taken before mu.
	installMu sync.Mutex // one incoming snapshot at a time
	storeMu   sync.Mutex // held to write to the store, or to replace it
	syncMu    sync.Mutex // one sync at a time

	mu      sync.Mutex
	raft    *raft.RawNode
	entries *raft.MemoryStorage
	state   wal.State
	role    raft.StateType
	lead    uint64
	peers   map[uint64]*peer

	unsynced unsynced
	wanted   uint64 // on a leader: somebody waits for this index to be durable

	store         *store.Store       // nil until this member belongs to a cluster
	incoming      *incoming          // a snapshot on offer to Raft
	saved         *pb.RaftCheckpoint // describes the store; never changed in place
	head          *pb.RaftCheckpoint // describes the store and the backlog
	backlog       []*raftpb.Entry    // durable, but not in the store
	backlogWeight int
	applyBy       uint64 // somebody waits for the store to reach this index
	lastChange    uint64 // index of the newest change of membership in head

	reign   *Reign
	reigns  uint64        // how many have begun
	crowned chan struct{} // closed and replaced when a reign begins
	closing bool
}

// do runs f under mu and then does what Raft asks for, unless the replica has stopped.
func (r *Replica) do(f func()) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() == nil {
		f()
		r.advance()
	}
	return r.stopped()
}

// stopped returns ErrClosed or the fatal error, or nil while the replica runs.
func (r *Replica) stopped() error {
	if r.ctx.Err() == nil {
		return nil
	}
	return context.Cause(r.ctx)
}

// check stops the replica if err is not nil, and reports whether it may go on.
func (r *Replica) check(err error) bool {
	if err != nil {
		r.stop(err)
	}
	return err == nil
}

// Done is closed when the replica has stopped, by Close or by itself.
func (r *Replica) Done() <-chan struct{} { return r.ctx.Done() }

// Err tells why the replica stopped by itself: its disk failed, or the cluster
// refused it. Close must still be called.
func (r *Replica) Err() error {
	if err := r.stopped(); !errors.Is(err, ErrClosed) {
		return err
	}
	return nil
}

// AwaitReign returns once this member leads and its store has the whole log.
// Until that reign ends, it returns the same one again.
func (r *Replica) AwaitReign(ctx context.Context) (*Reign, error) {
	for {
		var reign *Reign
		var crowned chan struct{}
		if err := r.do(func() { reign, crowned = r.reign, r.crowned }); err != nil {
			return nil, err
		}
		if reign != nil {
			return reign, nil
		}
		select {
		case <-crowned:
		case <-r.ctx.Done():
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Close hands leadership over, syncs the log and stops. The gRPC server should
// serve until it returns, and then be ended with Stop, since the other members
// never close their streams.
func (r *Replica) Close() error { return r.close() }

func (r *Replica) shutDown() error {
	_ = r.do(func() { r.closing = true }) // a stopped replica has nothing to hand over
	r.handOver()
	r.mu.Lock()
	r.stop(ErrClosed)
	r.mu.Unlock()
	r.workers.Wait()
	r.ticker.Stop()
	r.syncTimer.Stop()

	// Callers' goroutines may be using the disk too.
	for _, mu := range []*sync.Mutex{&r.installMu, &r.storeMu, &r.syncMu} {
		mu.Lock()
		defer mu.Unlock()
	}
	var err error
	if r.wal != nil {
		err = r.wal.Close()
	}
	if r.store != nil {
		// Closing writes a table.
		err = errors.Join(err, r.reserve.Check(), r.store.Close())
	}
	return err
}
