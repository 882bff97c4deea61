package store

import (
	"fmt"

	"github.com/dfs/dfs/proto/packet"
)

// ampleSpace is room for a block of the usual size.
const ampleSpace = 128 << 20

// Usage is the space of the healthy disks, in bytes. Free is net of the
// reserve. Replicas counts the replicas on them.
type Usage struct{ Capacity, Free, Replicas uint64 }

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
	u.Replicas = uint64(len(s.replicas))
	return u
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
