package session

import (
	"encoding/binary"
	"time"

	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/replica"
)

const (
	// idsPerMillisecond is far more than a master can use, so ids never run ahead
	// of the clock. They stay below 2^53 for centuries.
	idsPerMillisecond = 1 << 10
	idsPerRange       = 1 << 18
	idsPerTransaction = 1000
)

var (
	idEpoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	idKey   = append(kv.Counters.Key(), "ids"...)
)

// ids is the reserved range that numbers inodes, blocks, sessions and versions.
// A range starts above the last one, and above the clock: a master that starts
// on an old copy of its store must not use the same numbers again.
type ids struct {
	next, limit uint64
}

// NewID returns a number never used before. It needs a transaction.
func (s *Service) NewID() uint64 {
	s.ids.next++
	return s.ids.next
}

// begin starts a transaction with enough ids in hand.
func (s *Service) begin() (*replica.Txn, error) {
	if s.ids.next+idsPerTransaction >= s.ids.limit {
		if err := s.reserveIDs(); err != nil {
			return nil, err
		}
	}
	return s.reign.Begin(), nil
}

// reserveIDs holds the mutex over a sync, once in idsPerRange ids.
func (s *Service) reserveIDs() error {
	tx := s.reign.Begin()
	first := uint64(max(time.Since(idEpoch).Milliseconds(), 1)) * idsPerMillisecond
	if stored := tx.Get(idKey); len(stored) == 8 {
		first = max(first, binary.BigEndian.Uint64(stored))
	}
	tx.Set(idKey, binary.BigEndian.AppendUint64(nil, first+idsPerRange))
	index, err := tx.Commit()
	if err != nil {
		return err
	}
	s.reign.Flush()
	if err := s.reign.WaitDurable(s.reign.Context(), index); err != nil {
		return err
	}
	s.ids = ids{first, first + idsPerRange}
	return nil
}
