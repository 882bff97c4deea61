package store

import (
	"github.com/dfs/dfs/proto/packet"
)

// Sync puts a replica on disk up to length at least, and returns its synced length.
func (s *Store) Sync(id, length uint64) (uint64, error) {
	r, err := s.find(id)
	if err != nil {
		return 0, err
	}
	return s.sync(r, length)
}

func (s *Store) sync(r *replica, length uint64) (uint64, error) {
	info, err := s.describe(r)
	if err == nil && info.Synced < length {
		r.flushing.Lock()
		info, err = s.flush(r, length)
		r.flushing.Unlock()
	}
	if err == nil && info.Synced < length {
		err = blockError(r.ID, ErrShort)
	}
	return info.Synced, err
}

// flush syncs all of a replica, unless it is synced up to enough. The caller
// holds r.flushing.
func (s *Store) flush(r *replica, enough uint64) (Replica, error) {
	s.mu.Lock()
	info := r.Replica
	if r.removed || info.Synced >= min(enough, info.Length) {
		s.mu.Unlock()
		return s.describe(r)
	}
	f := r.pinned.retain()
	s.mu.Unlock()
	defer f.Release()
	if r.broken == nil {
		began := s.Syncs.Start()
		r.broken = s.check(r.disk, f.sync())
		s.Syncs.Stop(began)
	}
	if r.broken != nil {
		s.markCorrupt(r, true)
		return Replica{}, blockError(r.ID, r.broken)
	}
	if !r.linked {
		if err := s.check(r.disk, r.disk.syncNames()); err != nil {
			return Replica{}, blockError(r.ID, err)
		}
		r.linked = true
	}
	s.mu.Lock()
	r.Synced = info.Length
	s.noteLocked(r)
	s.mu.Unlock()
	return s.describe(r)
}

// settle syncs a replica and, if it is finalized, records its state in its name.
func (s *Store) settle(r *replica) error {
	r.flushing.Lock()
	defer r.flushing.Unlock()
	info, err := s.flush(r, packet.MaxOffset)
	if err != nil || !info.Finalized || info.Synced < info.Length || fileName(info) == r.name {
		return err
	}
	if err := s.check(r.disk, r.record(info)); err != nil {
		return blockError(r.ID, err)
	}
	s.mu.Lock()
	defer s.unlock()
	s.unpinLocked(r)
	s.noteLocked(r)
	return nil
}

// record renames the synced file after info. The excess is cut off only then,
// so that no crash leaves a file shorter than its name says.
func (r *replica) record(info Replica) error {
	name := fileName(info)
	if err := r.disk.rename(r.name, name); err != nil {
		return err
	}
	r.name = name
	if err := r.disk.syncNames(); err != nil {
		return err
	}
	return r.disk.truncate(name, packet.Encoded(info.Length))
}

// Seal fences a replica's writer, and puts it on disk under stamp. If there is none,
// its creation is fenced.
func (s *Store) Seal(id, stamp uint64) (Replica, error) {
	naming := s.lockName(id)
	s.mu.Lock()
	r := s.replicas[id]
	if r == nil {
		s.tombstones.Add(id, struct{}{})
	}
	s.mu.Unlock()
	naming.Unlock()
	if r == nil {
		return Replica{}, blockError(id, ErrNotFound)
	}
	if err := s.fence(r, stamp); err != nil {
		return Replica{}, err
	}
	if err := s.settle(r); err != nil {
		return Replica{}, err
	}
	return s.describe(r)
}

func (s *Store) fence(r *replica, stamp uint64) error {
	r.appending.Lock()
	defer r.appending.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if stamp < r.Stamp {
		return blockError(r.ID, ErrStale)
	}
	r.Stamp, r.Finalized = stamp, true
	s.noteLocked(r)
	return nil
}
