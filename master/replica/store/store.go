// Package store keeps the master's keys in Badger, with a checkpoint that says
// how much of the log they reflect.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/sirupsen/logrus"
	"google.golang.org/protobuf/proto"

	"github.com/dfs/dfs/proto/pb"
)

var (
	// ErrClosed is the result of using a store after Close.
	ErrClosed = errors.New("the store is closed")
	// ErrDamaged means that keys may be missing or old.
	ErrDamaged = errors.New("damaged")
)

const formatVersion = 1

var checkpointKey = []byte("0")

// Reserved reports whether a key is kept for the store's own use, or Badger's.
func Reserved(key []byte) bool { return len(key) == 0 || key[0] <= '9' }

// Store is safe for concurrent use. Badger runs in managed mode, with log
// indexes as versions, so that reads bypass its oracle.
type Store struct {
	dir    string
	db     *badger.DB
	newest *badger.Txn

	damaged atomic.Bool
	// version is that of the last write.
	version atomic.Uint64
	closing chan struct{}

	writeMu sync.Mutex // keeps a dump from starting in the middle of a write

	mu     sync.Mutex
	closed bool
	users  sync.WaitGroup
	// views has the version of each open view, in order.
	views []uint64
}

// Open opens a store that Create or Load made.
func Open(dir string, log logrus.FieldLogger) (*Store, *pb.RaftCheckpoint, error) {
	if err := removeEmptyLogs(dir); err != nil {
		return nil, nil, err
	}
	s, err := open(dir, log)
	if err != nil {
		return nil, nil, err
	}
	checkpoint, err := s.checkpoint()
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("%s: %w", dir, err), s.Close())
	}
	s.version.Store(checkpoint.Index)
	return s, checkpoint, nil
}

// Create makes a store without keys, in place of anything in the directory.
func Create(dir string, checkpoint *pb.RaftCheckpoint, log logrus.FieldLogger) (*Store, error) {
	return create(dir, checkpoint, log, func(*Store) error { return nil })
}

func create(dir string, checkpoint *pb.RaftCheckpoint, log logrus.FieldLogger, fill func(*Store) error) (*Store, error) {
	if err := os.RemoveAll(dir); err != nil {
		return nil, err
	}
	s, err := open(dir, log)
	if err != nil {
		return nil, err
	}
	if err = fill(s); err == nil {
		err = errors.Join(s.Write(&Batch{}, checkpoint), syncDirectory(filepath.Dir(dir)))
	}
	if err != nil {
		return nil, errors.Join(err, s.Destroy())
	}
	return s, nil
}

func open(dir string, log logrus.FieldLogger) (*Store, error) {
	settings := badger.DefaultOptions(dir).
		WithLogger(quietLogger{log}).
		WithSyncWrites(true).
		WithDetectConflicts(false).
		WithMetricsEnabled(false).
		// A transaction may fill 15% of a memtable, and must fit the largest write set.
		WithMemTableSize(32 << 20).
		WithNumMemtables(1).
		WithNumCompactors(2).
		WithNumLevelZeroTables(2).
		WithNumLevelZeroTablesStall(10).
		WithBaseLevelSize(64 << 20).
		// Uncompressed tables are read in place, so the page cache is the only cache.
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithChecksumVerificationMode(options.OnBlockRead).
		// No value is large enough for the value log.
		WithValueLogFileSize(1 << 20)
	// A compaction builds a dozen tables at once, each in twice its size of heap.
	settings.BaseTableSize, settings.TableSizeMultiplier = 2<<20, 1

	s := &Store{dir: dir, closing: make(chan struct{})}
	if _, err := os.Stat(filepath.Join(dir, damagedName)); err == nil {
		s.damaged.Store(true)
		return nil, s.Err()
	}
	watched.Store(s, nil) // Opening starts compactions.
	db, err := badger.OpenManaged(settings)
	if err != nil {
		watched.Delete(s)
		return nil, cmp.Or(s.Err(), fmt.Errorf("open the store in %s: %w", dir, err))
	}
	s.db, s.newest = db, db.NewTransactionAt(math.MaxUint64, false)
	s.users.Add(1)
	go s.audit(s.pin())
	return s, nil
}

// removeEmptyLogs clears away what a crash leaves while Badger creates or
// deletes a file. Badger does not open with them.
func removeEmptyLogs(dir string) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, f := range files {
		if ext := filepath.Ext(f.Name()); ext != ".mem" && ext != ".vlog" {
			continue
		}
		info, err := f.Info()
		if err == nil && info.Size() == 0 {
			err = os.Remove(filepath.Join(dir, f.Name()))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func syncDirectory(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// quietLogger demotes Badger's progress reports.
type quietLogger struct{ logrus.FieldLogger }

func (l quietLogger) Infof(format string, args ...any) { l.Debugf(format, args...) }

// enter keeps the store open until users.Done. Unlike a read lock, it nests.
func (s *Store) enter() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return ErrClosed
	}
	s.users.Add(1)
	return nil
}

func (s *Store) checkpoint() (*pb.RaftCheckpoint, error) {
	value, err := s.Get(checkpointKey)
	if err != nil {
		return nil, err
	}
	return parseCheckpoint(value)
}

func parseCheckpoint(value []byte) (*pb.RaftCheckpoint, error) {
	checkpoint := &pb.RaftCheckpoint{}
	if err := proto.Unmarshal(value, checkpoint); err != nil {
		return nil, fmt.Errorf("the store's checkpoint is damaged: %w", err)
	}
	if len(value) > 0 && checkpoint.Version != formatVersion {
		return nil, fmt.Errorf("the store has format version %d, and this program reads version %d", checkpoint.Version, formatVersion)
	}
	if checkpoint.Index == 0 || len(checkpoint.Terms) == 0 {
		return nil, errors.New("the store has no checkpoint")
	}
	return checkpoint, nil
}

// Get returns the newest value of a key, or nil.
func (s *Store) Get(key []byte) ([]byte, error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.users.Done()
	item, err := s.newest.Get(key)
	if err := s.Err(); err != nil {
		return nil, err
	}
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return item.ValueCopy(nil)
}

// Scan visits, in order, the keys that have the prefix and are not below from,
// until visit returns false. The slices are valid only during the visit.
func (s *Store) Scan(prefix, from []byte, visit func(key, value []byte) bool) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.users.Done()
	it := s.newest.NewIterator(badger.IteratorOptions{Prefix: prefix})
	defer it.Close()
	return errors.Join(iterate(it, from, visit), s.Err())
}

func iterate(it *badger.Iterator, from []byte, visit func(key, value []byte) bool) error {
	for it.Seek(from); it.Valid(); it.Next() {
		item, more := it.Item(), true
		if Reserved(item.Key()) {
			continue
		}
		err := item.Value(func(value []byte) error {
			more = visit(item.Key(), value)
			return nil
		})
		if err != nil || !more {
			return err
		}
	}
	return nil
}

// Close waits for the calls in progress.
func (s *Store) Close() error {
	s.mu.Lock()
	if !s.closed {
		s.closed = true
		close(s.closing)
	}
	s.mu.Unlock()
	s.users.Wait()
	defer watched.Delete(s)
	return s.db.Close()
}

// Destroy closes the store and deletes its files.
func (s *Store) Destroy() error { return errors.Join(s.Close(), os.RemoveAll(s.dir)) }
