package replica

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/dfs/dfs/internal/wake"
	"github.com/dfs/dfs/master/replica/reserve"
	"github.com/dfs/dfs/master/replica/store"
	"github.com/dfs/dfs/master/wal"
	"github.com/dfs/dfs/proto/pb"
)

// A store's directory is named after the snapshot that it grew from. The log
// names that snapshot too, so one record switches from one store to the next.
const (
	logName     = "log"
	reserveName = "reserve"
	storePrefix = "store-"
)

const repairAdvice = "restore a backup or, if there are other masters, " +
	"run `dfs master remove` for this one and join it again with an empty directory"

func storeName(base uint64) string { return fmt.Sprintf("%s%d", storePrefix, base) }

func (r *Replica) storePath(base uint64) string { return filepath.Join(r.cfg.Dir, storeName(base)) }

func listStores(dir string) ([]string, error) {
	files, err := os.ReadDir(dir)
	var names []string
	for _, f := range files {
		if strings.HasPrefix(f.Name(), storePrefix) {
			names = append(names, f.Name())
		}
	}
	return names, err
}

// newID avoids zero, and the highest numbers, which Raft keeps for itself.
func newID() uint64 { return 1 + rand.Uint64N(1<<63-1) }

func (c Config) validate() error {
	switch {
	case c.Address == "":
		return errors.New("a master needs an address")
	case len(c.Peers) > 0 && c.Join != "":
		return errors.New("--peers and --join exclude each other")
	case len(c.Peers) > 0 && !slices.Contains(c.Peers, c.Address):
		return fmt.Errorf("--peers %q lacks this master's own address %q", c.Peers, c.Address)
	case len(c.Peers) > maxMembers:
		return errTooManyMembers
	case c.Join == c.Address:
		return fmt.Errorf("--join %q is this master's own address", c.Join)
	}
	return nil
}

// Open starts a member. It does not wait for the others; if they refuse it,
// Done and Err tell.
func Open(cfg Config) (*Replica, error) {
	cfg.Peers = slices.Compact(slices.Sorted(slices.Values(cfg.Peers)))
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	r := newReplica(cfg)
	if err := r.start(); err != nil {
		r.stop(err)
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func newReplica(cfg Config) *Replica {
	r := &Replica{
		cfg: cfg, tuning: defaultTuning, log: cfg.Log,
		syncNow: wake.NewSignal(), applyNow: wake.NewSignal(), admitNow: wake.NewSignal(),
		peers: map[uint64]*peer{}, crowned: make(chan struct{}), saved: &pb.RaftCheckpoint{},
	}
	if cfg.tuning != nil {
		r.tuning = *cfg.tuning
	}
	if r.log == nil {
		r.log = logrus.StandardLogger()
	}
	r.ctx, r.stop = context.WithCancelCause(context.Background())
	r.close = sync.OnceValue(r.shutDown)
	r.syncTimer = time.NewTimer(r.tuning.syncDelay)
	r.ticker = time.NewTicker(r.tuning.tick)
	return r
}

func (r *Replica) start() error {
	entries, err := r.openDisk()
	if err != nil {
		return err
	}
	if err := r.startScrubbing(); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state.Cluster == 0 && len(r.cfg.seeds()) == 0 {
		err = r.found(nil)
	} else {
		err = r.startRaft(entries)
	}
	if err != nil {
		return err
	}
	for _, worker := range []func(){r.keepTicking, r.keepSyncing, r.keepApplying, r.keepAdmitted} {
		r.workers.Go(worker)
	}
	return r.stopped()
}

func (r *Replica) openDisk() (entries []*raftpb.Entry, err error) {
	// First, since it may free the space that the rest needs.
	r.reserve, err = reserve.New(filepath.Join(r.cfg.Dir, reserveName), r.tuning.reserve, r.tuning.freeSpace)
	if err != nil {
		return nil, err
	}
	stores, err := listStores(r.cfg.Dir)
	if err != nil {
		return nil, err
	}
	var contents wal.Contents
	r.wal, contents, err = wal.Open(filepath.Join(r.cfg.Dir, logName), wal.Options{SegmentSize: r.tuning.segmentSize, MakeRoom: r.checkSpace})
	if errors.Is(err, wal.ErrDamaged) {
		return nil, fmt.Errorf("%w; %s", err, repairAdvice)
	} else if err != nil {
		return nil, err
	}
	r.state = contents.State
	switch {
	case r.state.Base != 0:
		return contents.Entries, r.openStore(stores)
	case r.state.Member != 0:
		return nil, nil
	case len(stores) > 0:
		return nil, fmt.Errorf("%s has a store but no log; %s", r.cfg.Dir, repairAdvice)
	}
	r.state.Member = newID()
	return nil, r.saveState()
}

// openStore also deletes what an interrupted snapshot left.
func (r *Replica) openStore(stores []string) error {
	current := storeName(r.state.Base)
	if !slices.Contains(stores, current) {
		return fmt.Errorf("%s is missing; %s", r.storePath(r.state.Base), repairAdvice)
	}
	s, saved, err := store.Open(r.storePath(r.state.Base), r.log)
	if errors.Is(err, store.ErrDamaged) {
		return fmt.Errorf("%w; %s", err, repairAdvice)
	} else if err != nil {
		return err
	}
	r.store, r.saved = s, saved
	if saved.Cluster != r.state.Cluster {
		return fmt.Errorf("the log and the store in %s belong to different clusters; %s", r.cfg.Dir, repairAdvice)
	}
	for _, name := range stores {
		if name != current {
			err = errors.Join(err, os.RemoveAll(filepath.Join(r.cfg.Dir, name)))
		}
	}
	return err
}

func (r *Replica) saveState() error {
	if err := r.wal.Append(r.state, nil); err != nil {
		return err
	}
	return r.wal.Sync()
}

// found starts a new cluster of this member and the others, which get its first
// state as a snapshot.
func (r *Replica) found(others []*pb.RaftMember) error {
	first := &pb.RaftCheckpoint{
		Cluster: newID(), Index: 1, Terms: []*pb.RaftPosition{{Term: 1, Index: 1}},
		Members: append(others, r.self()),
	}
	s, err := store.Create(r.storePath(first.Index), first, r.log)
	if err != nil {
		return err
	}
	r.store, r.saved, r.state = s, first, stateAt(first, r.state.Member)
	if err := r.saveState(); err != nil {
		return err
	}
	return r.startRaft(nil)
}

// stateAt is the state of a member whose log begins after the checkpoint.
func stateAt(c *pb.RaftCheckpoint, member uint64) wal.State {
	return wal.State{Cluster: c.Cluster, Member: member, Term: lastTerm(c), Commit: c.Index, Base: c.Index}
}

func (r *Replica) startRaft(entries []*raftpb.Entry) (err error) {
	r.head = proto.CloneOf(r.saved)
	if r.entries, err = loadEntries(r.saved, entries); err != nil {
		return fmt.Errorf("%s: %w; %s", r.cfg.Dir, err, repairAdvice)
	}
	// A record that would only raise the commit index is not written.
	r.state.Commit = max(r.state.Commit, r.saved.Index)
	alone := slices.Equal(confState(r.head).Voters, []uint64{r.state.Member})
	if now := uint64(time.Now().Unix()); alone && now > r.state.Term {
		// The directory may be an old copy or a restored backup. Clients remember
		// terms and indexes from the time after it, which must not be used again.
		r.state.Term, r.state.Vote = now, 0
	}
	r.raft, err = raft.NewRawNode(&raft.Config{
		ID: r.state.Member, Storage: storage{r.entries, r}, Applied: r.saved.Index, Logger: raftLogger{r.log},
		ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks,
		AsyncStorageWrites: true, PreVote: true, CheckQuorum: true,
		DisableProposalForwarding: true, StepDownOnRemoval: true,
		MaxSizePerMsg: 1 << 20, MaxCommittedSizePerReady: 16 << 20,
		MaxInflightMsgs: 4096, MaxInflightBytes: 16 << 20,
	})
	if err != nil {
		return err
	}
	r.membersChanged()
	r.advance()
	if alone {
		err = r.raft.Campaign()
		r.advance()
	}
	return err
}

// loadEntries puts the log in memory, having checked that it continues the store.
// Entries that the store has stay in it, for members that lag.
func loadEntries(saved *pb.RaftCheckpoint, entries []*raftpb.Entry) (*raft.MemoryStorage, error) {
	before := &raftpb.SnapshotMetadata{Index: new(saved.Index), Term: new(lastTerm(saved))}
	if len(entries) > 0 {
		first, last := entries[0].GetIndex(), entries[len(entries)-1].GetIndex()
		if first > saved.Index+1 || last < saved.Index {
			return nil, fmt.Errorf("the store ends at entry %d, but the log has entries %d to %d", saved.Index, first, last)
		}
		if term := termAt(saved, first-1); term != 0 {
			before = &raftpb.SnapshotMetadata{Index: new(first - 1), Term: new(term)}
		}
	}
	memory := raft.NewMemoryStorage()
	return memory, errors.Join(memory.ApplySnapshot(&raftpb.Snapshot{Metadata: before}), memory.Append(entries))
}

// storage is Raft's view of the log. Raft calls it under mu.
type storage struct {
	*raft.MemoryStorage
	r *Replica
}

func (s storage) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	state := s.r.state
	return &raftpb.HardState{Term: &state.Term, Vote: &state.Vote, Commit: &state.Commit}, confState(s.r.saved), nil
}

// Snapshot only describes the store, which is streamed apart from Raft. A new
// member must find itself in it.
func (s storage) Snapshot() (*raftpb.Snapshot, error) {
	if s.r.saved.Index < s.r.lastChange {
		return nil, raft.ErrSnapshotTemporarilyUnavailable
	}
	return snapshotOf(s.r.saved), nil
}

// raftLogger demotes Raft's account of its ordinary work.
type raftLogger struct{ logrus.FieldLogger }

func (l raftLogger) Info(args ...any)                 { l.Debug(args...) }
func (l raftLogger) Infof(format string, args ...any) { l.Debugf(format, args...) }
