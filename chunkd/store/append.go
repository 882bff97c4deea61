package store

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/proto/packet"
)

const (
	// A file grows by between minClaim and maxClaim, in step with its size,
	// from one look at the free space to the next.
	minClaim = 1 << 20
	maxClaim = 8 << 20
	// Synced appends up to smallAppend land on zeros that were written before,
	// up to maxZeros ahead: fdatasync then has no metadata to commit.
	smallAppend = 64 << 10
	maxZeros    = 1 << 20
)

// zeros is small so that the page cache uses small folios, which are cheap to dirty again.
var zeros [16 << 10]byte

// tail writes the end of a growing file.
type tail struct {
	store      *Store
	file       *File
	useReserve bool
	size       int64 // of the records
	claimed    int64 // the size up to which there is room
}

func (t *tail) claim(size int64) error {
	if size <= t.claimed {
		return nil
	}
	room, err := t.store.room(t.file.disk, t.useReserve)
	if err != nil {
		return err
	}
	if room == 0 {
		return ErrNoSpace
	}
	t.claimed = size + min(room/8, max(size, minClaim), maxClaim)
	if size > minClaim {
		// Only a hint: it makes the writes of a stream a third cheaper.
		_ = unix.Fallocate(int(t.file.file.Fd()), 0, t.size, t.claimed-t.size)
	}
	return nil
}

func (t *tail) write(records []byte) error {
	if err := t.claim(t.size + int64(len(records))); err != nil {
		return err
	}
	if err := t.file.writeAt(records, t.size); err != nil {
		return t.store.check(t.file.disk, err)
	}
	t.size += int64(len(records))
	return nil
}

// Appender writes a new replica. It is for one goroutine.
type Appender struct {
	tail
	replica  *replica
	zeroed   int64 // the file is written up to here
	lastSync int64 // size at the last Sync
	syncs    int
}

// Create starts a replica. It fails with ErrExists if the block is, or lately was, here.
func (s *Store) Create(id, stamp uint64) (*Appender, error) {
	defer s.lockName(id).Unlock()
	s.mu.Lock()
	known := s.replicas[id] != nil || s.tombstones.Contains(id)
	s.mu.Unlock()
	if known {
		return nil, blockError(id, ErrExists)
	}
	r := &replica{Replica: Replica{ID: id, Stamp: stamp}}
	r.name = fileName(r.Replica)
	f, err := s.createFile(r.name, false)
	if err != nil {
		return nil, blockError(id, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.disk.err != nil {
		f.Release()
		return nil, blockError(id, f.disk.err)
	}
	r.disk, r.pinned = f.disk, f.retain()
	s.replicas[r.ID] = r
	s.noteLocked(r)
	return &Appender{tail: tail{store: s, file: f}, replica: r}, nil
}

// Length is the number of block bytes appended.
func (a *Appender) Length() uint64 { return packet.Decoded(int(a.size)) }

// State returns the synced length, or why appends are refused.
func (a *Appender) State() (synced uint64, err error) {
	a.store.mu.Lock()
	defer a.store.mu.Unlock()
	r := a.replica
	switch {
	case r.disk.err != nil:
		return 0, blockError(r.ID, r.disk.err)
	case r.Corrupt:
		return 0, blockError(r.ID, ErrCorrupt)
	case r.Finalized:
		return 0, blockError(r.ID, ErrStale)
	}
	return r.Synced, nil
}

// Append adds whole records, which can be read from then on.
func (a *Appender) Append(records []byte) error {
	s, r := a.store, a.replica
	if len(records)%packet.RecordSize != 0 {
		return fmt.Errorf("%w: %d bytes are not whole records", packet.Invalid, len(records))
	}
	r.appending.Lock()
	defer r.appending.Unlock()
	if _, err := a.State(); err != nil {
		return err
	}
	if err := a.write(records); err != nil {
		return blockError(r.ID, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !r.removed {
		r.Length = a.Length()
	}
	s.scheduleLocked(r)
	r.disk.appended += len(records)
	return nil
}

// Sync puts all that was appended on disk.
func (a *Appender) Sync() error {
	if a.syncs++; a.syncs > 1 && a.size-a.lastSync <= smallAppend && a.size >= a.zeroed {
		a.zeroAhead()
	}
	a.lastSync = a.size
	_, err := a.store.sync(a.replica, a.Length())
	if err != nil {
		if _, refusal := a.State(); refusal != nil {
			return refusal
		}
	}
	return err
}

// zeroAhead is only an optimisation: the next append meets the same errors.
func (a *Appender) zeroAhead() {
	a.replica.appending.Lock()
	defer a.replica.appending.Unlock()
	const step = int64(len(zeros))
	end := (a.size + min(max(a.size, 2*smallAppend), maxZeros)) / step * step
	if _, err := a.State(); err != nil || a.claim(end) != nil {
		return
	}
	for a.zeroed = a.size; a.zeroed < end; a.zeroed += step - a.zeroed%step {
		if a.file.writeAt(zeros[a.zeroed%step:], a.zeroed) != nil {
			return
		}
	}
}

// Close finalizes the replica, which is synced in the background.
func (a *Appender) Close() {
	s, r := a.store, a.replica
	s.mu.Lock()
	if !r.Finalized {
		r.Finalized = true
		s.noteLocked(r)
		s.scheduleLocked(r)
	}
	s.mu.Unlock()
	a.file.Release()
}
