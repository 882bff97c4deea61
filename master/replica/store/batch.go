package store

import (
	"fmt"

	"github.com/dgraph-io/badger/v4"
	"google.golang.org/protobuf/proto"

	"github.com/dfs/dfs/master/replica/writeset"
	"github.com/dfs/dfs/proto/pb"
)

// A Batch merges write sets, keeping the last write to each key. The zero value
// is empty.
type Batch struct {
	places map[string]int
	writes []write
	bytes  int
}

type write struct{ key, value []byte }

// Fits reports whether the batch would still fit one transaction with the set.
func (b *Batch) Fits(set writeset.Set) bool {
	return len(b.writes) == 0 ||
		len(b.writes)+set.Len() <= writeset.MaxKeys && b.bytes+len(set) <= writeset.MaxBytes
}

// Add merges a set, and keeps pointing into it.
func (b *Batch) Add(set writeset.Set) error {
	if b.places == nil {
		b.places = map[string]int{}
	}
	return set.Each(func(key, value []byte) error {
		if i, ok := b.places[string(key)]; ok {
			b.bytes += len(value) - len(b.writes[i].value)
			b.writes[i].value = value
			return nil
		}
		b.places[string(key)] = len(b.writes)
		b.writes = append(b.writes, write{key, value})
		b.bytes += len(key) + len(value)
		return nil
	})
}

// Write puts a batch and its checkpoint on disk, both or neither. The
// checkpoint's index must not be below that of the last.
func (s *Store) Write(b *Batch, checkpoint *pb.RaftCheckpoint) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.users.Done()
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	txn := s.db.NewTransactionAt(checkpoint.Index, true)
	defer txn.Discard()
	err := b.stage(txn, checkpoint)
	if err == nil {
		err = txn.CommitAt(checkpoint.Index, nil)
	}
	if err != nil {
		return fmt.Errorf("write to the store in %s: %w", s.dir, err)
	}
	s.version.Store(checkpoint.Index)
	// Badger does not sync the name of a new write-ahead file.
	return syncDirectory(s.dir)
}

func (b *Batch) stage(txn *badger.Txn, checkpoint *pb.RaftCheckpoint) (err error) {
	for _, w := range b.writes {
		if len(w.value) == 0 {
			err = txn.Delete(w.key)
		} else {
			err = txn.Set(w.key, w.value)
		}
		if err != nil {
			return err
		}
	}
	versioned := proto.CloneOf(checkpoint)
	versioned.Version = formatVersion
	value, err := proto.Marshal(versioned)
	if err != nil {
		return err
	}
	return txn.Set(checkpointKey, value)
}
