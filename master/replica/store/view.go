package store

import (
	"slices"

	"github.com/dgraph-io/badger/v4"
)

// view is a long-lived iterator at the version of the last write. It keeps the
// files of the tables and memtables that it reads, whatever Badger does later.
//
// After a crash Badger replays every memtable file, even one that it had flushed
// long before. Keys that were deleted since would come back, had their tombstones
// been dropped. So nothing newer than an open view is discarded.
type view struct {
	*badger.Iterator
	store   *Store
	version uint64
}

func (s *Store) newView() view {
	s.mu.Lock()
	defer s.mu.Unlock()
	version := s.version.Load()
	s.views = append(s.views, version)
	return view{s.db.NewTransactionAt(version, false).NewIterator(badger.IteratorOptions{}), s, version}
}

func (v view) close() {
	v.Close()
	s := v.store
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.views, v.version)
	if s.views = slices.Delete(s.views, i, i+1); len(s.views) > 0 {
		s.db.SetDiscardTs(s.views[0])
	}
}
