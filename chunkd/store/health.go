package store

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/dfs/dfs/proto/packet"
)

// ampleSpace is room for a block of the usual size.
const ampleSpace = 128 << 20

// Usage is the space of the healthy disks, in bytes. Free is net of the
// reserve, and Used is what the replicas take. Replicas counts them.
type Usage struct{ Capacity, Free, Used, Replicas uint64 }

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

// Usage measures the disks. Directories on one filesystem count once.
func (s *Store) Usage() Usage {
	var u Usage
	counted := map[uint64]bool{}
	for _, d := range s.healthyDisks() {
		if room, err := d.space(); s.check(d, err) == nil && !counted[d.device] {
			counted[d.device] = true
			u.Capacity += uint64(room.capacity)
			u.Free += uint64(room.free())
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	u.Used, u.Replicas = uint64(packet.Encoded(s.stored)), uint64(len(s.replicas))
	return u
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

// pickDisk takes turns among the disks with ample space, or else takes the
// emptiest one.
func (s *Store) pickDisk(useReserve bool) (*disk, error) {
	disks := s.healthyDisks()
	first := int(s.turn.Add(1) % uint64(max(1, len(disks))))
	var best *disk
	var most int64
	for i := range disks {
		d := disks[(first+i)%len(disks)]
		if room, err := s.room(d, useReserve); err == nil && room > most {
			best, most = d, room
		}
		if most >= ampleSpace {
			break
		}
	}
	switch {
	case best != nil:
		return best, nil
	case len(s.healthyDisks()) == 0:
		return nil, fmt.Errorf("%w: every disk has failed", packet.DiskError)
	}
	return nil, ErrNoSpace
}

func (s *Store) room(d *disk, useReserve bool) (int64, error) {
	room, err := d.space()
	if useReserve {
		room.reserve /= 4
	}
	return room.free(), s.check(d, err)
}

// createFile creates a file on some disk, going on to the next if that one fails.
func (s *Store) createFile(name string, useReserve bool) (*File, error) {
	for {
		d, err := s.pickDisk(useReserve)
		if err != nil {
			return nil, err
		}
		f, err := d.create(name)
		if err == nil || !isDiskFault(err) {
			return f, s.check(d, err)
		}
		s.failDisk(d, err)
	}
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
