package store

import (
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// parallelSyncs lets the syncs of one disk share journal commits.
	parallelSyncs = 8
	// A disk that takes burstBytes in a round is in a burst. Its replicas with
	// bulkBytes unsynced then sit out up to burstRounds, about 5 s in all.
	burstBytes  = 32 << 20
	bulkBytes   = 8 << 20
	burstRounds = 6
)

// burst lets the page cache absorb a large write, as it would on a local disk.
// Writing back meanwhile halves the speed of a disk that is shared or virtual.
type burst struct{ rounds int }

// holdsBack is asked once a round, with the bytes appended during it.
func (b *burst) holdsBack(appended int) bool {
	if b.rounds++; appended < burstBytes || b.rounds > burstRounds {
		b.rounds = 0
	}
	return b.rounds > 0
}

// takeDue returns the scheduled replicas that this round settles.
func (s *Store) takeDue(d *disk, b *burst) (due []*replica) {
	s.mu.Lock()
	defer s.mu.Unlock()
	scheduled, holdBack := d.dirty, b.holdsBack(d.appended)
	d.dirty, d.appended = map[*replica]struct{}{}, 0
	for r := range scheduled {
		if holdBack && r.Length >= r.Synced+bulkBytes {
			s.scheduleLocked(r)
		} else {
			due = append(due, r)
		}
	}
	return due
}

func (s *Store) scheduleLocked(r *replica) {
	if len(r.disk.dirty) == 0 {
		r.disk.wake.Raise()
	}
	r.disk.dirty[r] = struct{}{}
}

// syncInBackground settles what is scheduled on a disk. It sleeps while nothing is.
func (s *Store) syncInBackground(d *disk, delay time.Duration) {
	var b burst
	for {
		select {
		case <-d.wake:
		case <-s.stop:
			return
		}
		select {
		case <-time.After(delay):
		case <-s.stop:
			return
		}
		var group errgroup.Group
		group.SetLimit(parallelSyncs)
		for _, r := range s.takeDue(d, &b) {
			group.Go(func() error {
				if err := s.settle(r); !errors.Is(err, ErrNotFound) {
					return err
				}
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			s.log.WithError(err).Warnf("background sync of disk %q", d.dir)
		}
	}
}
