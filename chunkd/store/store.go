// Package store keeps a chunkd's replicas on its disks.
//
// A replica is one file of packet records, and its name holds all else that is
// known about it (name.go). So an append is one write, a sync is one
// fdatasync, and a start reads only the directory and the replicas left open.
package store

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/sirupsen/logrus"

	"github.com/dfs/dfs/internal/meter"
	"github.com/dfs/dfs/proto/packet"
)

// These errors are statuses, so that they reach a peer unchanged.
const (
	ErrNotFound = packet.NotFound
	ErrStale    = packet.Fenced
	ErrExists   = packet.Exists
	ErrShort    = packet.Short
	ErrCorrupt  = packet.Corrupt
	ErrNoSpace  = packet.NoSpace
)

const (
	defaultSyncDelay = 700 * time.Millisecond
	cachedFiles      = 512
	// A writer that is late by this many deletions creates a stray replica,
	// which the master hears of like any other.
	maxTombstones = 1 << 16
)

// Config configures a Store. Zero values give the defaults.
type Config struct {
	// Dirs are the data directories, which the caller has locked.
	Dirs []string
	// Reserve is the space of each disk that only compaction may use. The
	// default is 5%, between 4 MiB and 2 GiB.
	Reserve int64
	// SyncDelay is how long appended bytes wait for the background sync.
	SyncDelay time.Duration
	// Intercept runs before each disk call, and may delay or fail it.
	Intercept func(op Op, dir string) error
	Log       logrus.FieldLogger
}

// Replica describes a replica. Lengths are block bytes, in whole chunks.
type Replica struct {
	ID, Stamp, Length, Synced uint64
	// Finalized replicas take no more appends.
	Finalized bool
	// Corrupt replicas still serve their intact chunks.
	Corrupt bool
}

// replica's locks are taken in the order appending, flushing, Store.mu.
type replica struct {
	disk *disk

	// Guarded by Store.mu.
	Replica
	removed bool
	pinned  *File // holds the file open until it has its final name

	// appending is held across a write, so that a fence can wait it out.
	appending sync.Mutex

	// flushing is held across a sync or a change of the file's name.
	flushing sync.Mutex
	name     string
	linked   bool  // the directory entry is on disk
	broken   error // a failed sync, which a second one would not report
}

// Store is the replicas of one chunkd. It is safe for concurrent use.
type Store struct {
	// Syncs times some of the syncs of replicas.
	Syncs meter.Histogram

	log     logrus.FieldLogger
	disks   []*disk
	stop    chan struct{}
	closing sync.Once
	syncers sync.WaitGroup
	turn    atomic.Uint64 // picks the disk for the next replica
	// naming is held to add a file for a block or to delete one, so that the
	// deletion of an old file never hits a new one of the same name.
	naming [64]sync.Mutex

	mu         sync.Mutex
	replicas   map[uint64]*replica
	unreported map[uint64]struct{}
	tombstones *simplelru.LRU[uint64, struct{}]
	files      *simplelru.LRU[*replica, *File]
	evicted    []*File // to be released by unlock
}

// Open loads the replicas in cfg.Dirs. One that was open at an unclean stop is
// finalized at its verified prefix. A failed disk is left out, unless all are.
func Open(cfg Config) (*Store, error) {
	if len(cfg.Dirs) == 0 {
		return nil, errors.New("no data directory")
	}
	if cfg.Log == nil {
		cfg.Log = logrus.StandardLogger()
	}
	if cfg.SyncDelay == 0 {
		cfg.SyncDelay = defaultSyncDelay
	}
	s := &Store{
		log: cfg.Log, stop: make(chan struct{}),
		replicas: map[uint64]*replica{}, unreported: map[uint64]struct{}{},
	}
	// NewLRU fails only for a size below one.
	s.tombstones, _ = simplelru.NewLRU[uint64, struct{}](maxTombstones, nil)
	s.files, _ = simplelru.NewLRU(cachedFiles, func(_ *replica, f *File) { s.evicted = append(s.evicted, f) })
	for _, dir := range cfg.Dirs {
		s.disks = append(s.disks, newDisk(dir, cfg))
	}
	if err := s.load(); err != nil {
		return nil, err
	}
	for _, d := range s.disks {
		s.syncers.Go(func() { s.syncInBackground(d, cfg.SyncDelay) })
	}
	return s, nil
}

// Close finalizes and syncs the open replicas. No other call may be in progress.
func (s *Store) Close() error {
	s.closing.Do(func() { close(s.stop) })
	s.syncers.Wait()
	var unsettled []*replica
	s.mu.Lock()
	for _, r := range s.replicas {
		if r.pinned != nil {
			r.Finalized = true
			unsettled = append(unsettled, r)
		}
	}
	s.mu.Unlock()
	var errs []error
	for _, r := range unsettled {
		errs = append(errs, s.settle(r))
	}
	s.mu.Lock()
	defer s.unlock()
	for _, r := range unsettled {
		s.unpinLocked(r)
	}
	s.files.Purge()
	return errors.Join(errs...)
}

// unlock releases s.mu, and then the files that were let go under it: closing
// a deleted file frees its space, which is slow.
func (s *Store) unlock() {
	evicted := s.evicted
	s.evicted = nil
	s.mu.Unlock()
	for _, f := range evicted {
		f.Release()
	}
}

func (s *Store) lockName(id uint64) *sync.Mutex {
	m := &s.naming[id%uint64(len(s.naming))]
	m.Lock()
	return m
}

func (s *Store) find(id uint64) (*replica, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.replicas[id]; r != nil {
		return r, nil
	}
	return nil, blockError(id, ErrNotFound)
}

func (s *Store) describe(r *replica) (Replica, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.removed {
		return Replica{}, blockError(r.ID, ErrNotFound)
	}
	return r.Replica, nil
}

func blockError(id uint64, err error) error { return fmt.Errorf("block %d: %w", id, err) }

// Get describes one replica.
func (s *Store) Get(id uint64) (Replica, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.replicas[id]; r != nil {
		return r.Replica, true
	}
	return Replica{}, false
}

// List describes all replicas, in no order.
func (s *Store) List() []Replica {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := make([]Replica, 0, len(s.replicas))
	for _, r := range s.replicas {
		list = append(list, r.Replica)
	}
	return list
}

// Changes returns the replicas that changed, other than by growing, and those
// that went, since the last call.
func (s *Store) Changes() (changed []Replica, gone []uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id := range s.unreported {
		if r := s.replicas[id]; r != nil {
			changed = append(changed, r.Replica)
		} else {
			gone = append(gone, id)
		}
	}
	s.unreported = map[uint64]struct{}{}
	return changed, gone
}

func (s *Store) noteLocked(r *replica) { s.unreported[r.ID] = struct{}{} }

// removeLocked forgets a replica. Its file is the caller's concern.
func (s *Store) removeLocked(r *replica) {
	if r.removed {
		return
	}
	r.removed, r.Finalized = true, true
	delete(s.replicas, r.ID)
	s.tombstones.Add(r.ID, struct{}{})
	s.unpinLocked(r)
	s.files.Remove(r)
	s.noteLocked(r)
}

// Delete removes a replica, if there is one, and refuses its creation from now on.
func (s *Store) Delete(id uint64) error {
	defer s.lockName(id).Unlock()
	s.mu.Lock()
	s.tombstones.Add(id, struct{}{})
	r := s.replicas[id]
	if r != nil {
		s.removeLocked(r)
	}
	s.unlock()
	if r == nil {
		return nil
	}
	r.flushing.Lock()
	defer r.flushing.Unlock()
	return s.discard(r)
}

// discard deletes a replica's file for good: if it came back after a power
// cut, the master would no longer know the block, and so would keep it.
func (s *Store) discard(r *replica) error {
	err := r.disk.remove(r.name)
	if err == nil {
		err = r.disk.syncNames()
	}
	return s.check(r.disk, err)
}
