package store

import (
	"errors"
	"fmt"
	"syscall"
)

// Disk is a data directory. Err says why it has failed, if it has.
type Disk struct {
	Dir string
	Err error
}

// Disks describes the disks, in the order of Config.Dirs.
func (s *Store) Disks() []Disk {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []Disk
	for _, d := range s.disks {
		list = append(list, Disk{d.dir, d.err})
	}
	return list
}

func (s *Store) healthyDisks() []*disk {
	s.mu.Lock()
	defer s.mu.Unlock()
	var healthy []*disk
	for _, d := range s.disks {
		if d.err == nil {
			healthy = append(healthy, d)
		}
	}
	return healthy
}

func isAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

func isFull(err error) bool { return isAny(err, syscall.ENOSPC, syscall.EDQUOT) }

// isDiskFault tells a failure of the disk from a shortage, which passes.
func isDiskFault(err error) bool {
	return !isFull(err) && !isAny(err, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.EEXIST, syscall.EFBIG, syscall.EINTR)
}

// check takes the result of a call that changes or measures a disk. A disk that
// cannot do that is given up; a failed read, by contrast, condemns one replica.
func (s *Store) check(d *disk, err error) error {
	switch {
	case err == nil:
		return nil
	case isFull(err):
		return fmt.Errorf("%w: %w", ErrNoSpace, err)
	case isDiskFault(err):
		s.failDisk(d, err)
	}
	return err
}

func (s *Store) failDisk(d *disk, cause error) {
	s.mu.Lock()
	defer s.unlock()
	if d.err != nil {
		return
	}
	d.err = cause
	s.log.WithError(cause).Errorf("disk %q has failed, and is not used until the next start", d.dir)
	for _, r := range s.replicas {
		if r.disk == d {
			s.removeLocked(r)
		}
	}
}
