package store

import (
	"crypto/rand"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/proto/packet"
)

// Import describes a replica that is written whole, from bytes that exist elsewhere.
type Import struct {
	ID, Stamp uint64
	// UseReserve admits a copy that will free more than it takes.
	UseReserve bool
	// Fill calls write with the replica's records, in order.
	Fill func(write func(records []byte) error) error
}

// writebackStep is how much of an import gathers before it is sent to disk.
const writebackStep = 4 << 20

// importing is the file of an Import.
type importing struct {
	tail
	started int64 // writeback has been started up to here
}

// write keeps the final sync short, since the clients' own syncs wait behind it.
func (t *importing) write(records []byte) error {
	err := t.tail.write(records)
	if to := t.size / writebackStep * writebackStep; to > t.started {
		// Only a hint: a failure shows in the fdatasync.
		_ = unix.SyncFileRange(int(t.file.file.Fd()), t.started, to-t.started, unix.SYNC_FILE_RANGE_WRITE)
		t.started = to
	}
	return err
}

// Import adds a finalized replica, which appears only once it is on disk. It
// replaces any that the store has of the block.
func (s *Store) Import(in Import) error {
	temp := rand.Text() + tempSuffix
	f, err := s.createFile(temp, in.UseReserve)
	if err != nil {
		return blockError(in.ID, err)
	}
	defer f.Release()
	t := &importing{tail: tail{store: s, file: f, useReserve: in.UseReserve}}
	if err = in.Fill(t.write); err == nil {
		err = s.check(f.disk, errors.Join(f.disk.truncate(temp, t.size), f.sync()))
	}
	if err == nil {
		length := packet.Decoded(int(t.size))
		info := Replica{ID: in.ID, Stamp: in.Stamp, Length: length, Synced: length, Finalized: true}
		err = s.install(&replica{disk: f.disk, Replica: info, name: fileName(info), linked: true}, temp)
	}
	if err != nil {
		_ = s.check(f.disk, f.disk.remove(temp)) // check has dealt with it
		return blockError(in.ID, err)
	}
	return nil
}

// install gives an imported file its name, and then deletes its predecessor.
func (s *Store) install(r *replica, temp string) error {
	defer s.lockName(r.ID).Unlock()
	old, _ := s.find(r.ID)
	if old != nil {
		old.flushing.Lock()
		defer old.flushing.Unlock()
	}
	err := r.disk.rename(temp, r.name)
	if err == nil {
		err = r.disk.syncNames()
	}
	if err != nil {
		return s.check(r.disk, err)
	}
	if err := s.replace(old, r); err != nil {
		return err
	}
	if old != nil && (old.disk != r.disk || old.name != r.name) {
		_ = s.discard(old) // the new replica is sound either way
	}
	return nil
}

func (s *Store) replace(old, r *replica) error {
	s.mu.Lock()
	defer s.unlock()
	if r.disk.err != nil {
		return r.disk.err
	}
	if old != nil {
		s.removeLocked(old)
	}
	s.replicas[r.ID] = r
	s.noteLocked(r)
	return nil
}
