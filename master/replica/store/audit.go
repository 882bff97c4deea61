package store

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"time"

	"github.com/dgraph-io/badger/v4/table"
)

const auditPeriod = 500 * time.Millisecond

// A block whose checksum is itself garbage raises no alarm, and a compaction that
// meets it drops the rest of the table. So the tables are pinned, which keeps their
// files, and each is checked after a compaction has read it.
type pin struct {
	view
	tables map[uint64]bool
}

func (s *Store) tables() map[uint64]bool {
	ids := map[uint64]bool{}
	for _, t := range s.db.Tables() {
		ids[t.ID] = true
	}
	return ids
}

func (s *Store) pin() pin {
	before := s.tables()
	p := pin{s.newView(), s.tables()}
	maps.DeleteFunc(p.tables, func(id uint64, _ bool) bool { return !before[id] })
	return p
}

// audit runs until the store closes. Moving its view on lets Badger discard old versions.
func (s *Store) audit(held pin) {
	defer s.users.Done()
	ticker := time.NewTicker(auditPeriod)
	defer ticker.Stop()
	for open := true; open; {
		select {
		case <-ticker.C:
		case <-s.closing:
			open = false
		}
		if held.version != s.version.Load() || !maps.Equal(held.tables, s.tables()) {
			held = s.repin(held)
		}
	}
	held.close()
}

func (s *Store) repin(old pin) pin {
	defer old.close()
	fresh := s.pin()
	for id := range old.tables {
		if !fresh.tables[id] && errors.Is(s.verifyTable(id), ErrDamaged) {
			s.condemn()
		}
	}
	return fresh
}

func (s *Store) verifyTable(id uint64) error {
	data, err := os.ReadFile(table.NewFilename(id, s.dir))
	if err != nil {
		return err
	}
	return s.verify(func() error {
		t, err := table.OpenInMemoryTable(data, id, &table.Options{})
		if err != nil {
			return err
		}
		return t.VerifyChecksum()
	})
}

// Verify checks every table against its checksums, and condemns a store that fails.
func (s *Store) Verify() error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.users.Done()
	if err := s.verify(s.db.VerifyChecksum); err != nil {
		s.condemn()
		return err
	}
	return s.Err()
}

func (s *Store) verify(check func() error) (err error) {
	defer func() {
		// Badger follows a nil pointer while it words the error for a bad block.
		if recover() != nil {
			err = errors.New("a block fails its checksum")
		}
		if err != nil {
			err = fmt.Errorf("the store in %s is %w: %w", s.dir, ErrDamaged, err)
		}
	}()
	return check()
}
