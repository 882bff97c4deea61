package store

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

// Verify reads a whole replica from disk, calling pace before each batch, and marks it
// corrupt or whole. It fails with ErrCorrupt, or with pace's error.
func (s *Store) Verify(id uint64, pace func(n int) error) error {
	r, err := s.find(id)
	if err != nil {
		return err
	}
	before, err := s.describe(r)
	if err != nil {
		return err
	}
	f, err := s.openDirect(r)
	if err != nil {
		return blockError(id, err)
	}
	defer f.close()
	good, err := verifiedPrefix(f, id, before.Length, pace)
	if _, unreadable := errors.AsType[*fs.PathError](err); err != nil && !unreadable && !errors.Is(err, syscall.EIO) {
		return err
	}
	// A seal may have cut the replica meanwhile.
	after, err := s.describe(r)
	if err != nil {
		return err
	}
	r.flushing.Lock()
	defer r.flushing.Unlock()
	corrupt := good < min(before.Length, after.Length) || r.broken != nil
	s.markCorrupt(r, corrupt)
	if corrupt {
		return fmt.Errorf("block %d at offset %d: %w", id, good, ErrCorrupt)
	}
	return nil
}

func (s *Store) markCorrupt(r *replica, corrupt bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Corrupt != corrupt && !r.removed {
		r.Corrupt = corrupt
		s.noteLocked(r)
		s.scheduleLocked(r)
	}
}
