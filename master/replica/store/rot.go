package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/dgraph-io/badger/v4/y"
)

// Badger takes a block that fails its checksum for the end of its table, and
// reports nothing. A read then misses keys or finds old values, and a compaction
// drops the keys together with the evidence. But Badger does word an error first,
// from an exported variable, and that is where we hear of it.
func init() { y.ErrChecksumMismatch = alarm{} }

// damagedName is a file that keeps a store from being opened again.
const damagedName = "DAMAGED"

// watched has the open stores as its keys.
var watched sync.Map

// alarm cannot tell whose block has failed. A process has one master, so it
// condemns every store, before Badger goes on.
type alarm struct{}

func (alarm) Error() string {
	for s := range watched.Range {
		s.(*Store).condemn()
	}
	return "checksum mismatch"
}

func (s *Store) condemn() {
	s.damaged.Store(true)
	// If this fails, so will a compaction.
	_ = errors.Join(os.WriteFile(filepath.Join(s.dir, damagedName), nil, 0o600), syncDirectory(s.dir))
}

// Err reports that a block has failed its checksum, in any read or compaction.
func (s *Store) Err() error {
	if s.damaged.Load() {
		return fmt.Errorf("the store in %s is %w: a block has failed its checksum", s.dir, ErrDamaged)
	}
	return nil
}
