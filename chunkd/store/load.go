package store

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/dfs/dfs/proto/packet"
)

// load fills the store from its disks. Every name is parsed before any file is
// changed, so that a format from another version is refused unharmed.
func (s *Store) load() error {
	found := make([]inventory, len(s.disks))
	for i, d := range s.disks {
		var err error
		if found[i], err = s.takeInventory(d); errors.Is(err, ErrVersion) {
			return fmt.Errorf("disk %q: %w", d.dir, err)
		} else if err != nil {
			s.failDisk(d, err)
		}
	}
	var group sync.WaitGroup
	for i, d := range s.disks {
		group.Go(func() {
			if err := found[i].recover(d); err != nil {
				found[i] = inventory{}
				s.failDisk(d, err)
			}
		})
	}
	group.Wait()
	for _, inv := range found {
		for _, r := range inv.replicas {
			s.adopt(r)
		}
	}
	if len(s.healthyDisks()) == 0 {
		return fmt.Errorf("no usable disk: %q: %w", s.disks[0].dir, s.disks[0].err)
	}
	return nil
}

type inventory struct {
	replicas  []*replica
	temporary []string
}

func (s *Store) takeInventory(d *disk) (inventory, error) {
	entries, err := d.list()
	if err != nil {
		return inventory{}, err
	}
	var inv inventory
	for _, entry := range entries {
		name := entry.Name()
		info, err := parseName(name)
		switch {
		case strings.HasSuffix(name, tempSuffix):
			inv.temporary = append(inv.temporary, name)
		case errors.Is(err, errForeignFile):
			s.log.Warnf("ignoring %q: %v", d.path(name), err)
		case err != nil:
			return inventory{}, err
		default:
			inv.replicas = append(inv.replicas, &replica{disk: d, Replica: info, name: name, linked: true})
		}
	}
	return inv, nil
}

func (inv inventory) recover(d *disk) error {
	for _, name := range inv.temporary {
		if err := d.remove(name); err != nil {
			return err
		}
	}
	for _, r := range inv.replicas {
		if !r.Finalized {
			if err := r.recover(); err != nil {
				return err
			}
		}
	}
	return nil
}

// recover finalizes an open replica at its verified prefix. That prefix may be
// only in the page cache, if just the process died.
func (r *replica) recover() error {
	f, err := r.disk.open(r.name, 0)
	if err != nil {
		return err
	}
	defer f.Release()
	length, err := verifiedPrefix(f, r.ID, packet.MaxOffset, func(int) error { return nil })
	if err != nil {
		// The error may pass, so nothing is cut.
		info, err := f.file.Stat()
		if err != nil {
			return err
		}
		length, r.Corrupt = packet.Decoded(int(info.Size())), true
	}
	if err := f.sync(); err != nil {
		return err
	}
	r.Length, r.Synced, r.Finalized = length, length, true
	if err := r.record(r.Replica); !isFull(err) {
		return err
	}
	return nil // the next start verifies it again
}

// adopt adds a replica found on disk. A stop in the middle of a replacement
// leaves two files for a block, of which the better one stays.
func (s *Store) adopt(r *replica) {
	s.mu.Lock()
	loser := s.replicas[r.ID]
	if r.disk.err != nil {
		loser = nil
	} else if loser == nil || better(r.Replica, loser.Replica) {
		if loser != nil {
			s.removeLocked(loser)
		}
		s.replicas[r.ID] = r
	} else {
		loser = r
	}
	s.mu.Unlock()
	if loser != nil {
		_ = s.discard(loser) // a disk that cannot is given up
	}
}

func better(a, b Replica) bool {
	switch {
	case a.Corrupt != b.Corrupt:
		return b.Corrupt
	case a.Length != b.Length:
		return a.Length > b.Length
	}
	return a.Stamp > b.Stamp
}
