package history

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

var headKey = append(kv.Counters.Key(), "snapshots"...)

func (t *Txn) head() *pb.SnapshotHead {
	head := new(pb.SnapshotHead)
	kv.Load(t.base, headKey, head)
	return head
}

func (t *Txn) storeHead(head *pb.SnapshotHead) {
	t.newest, t.known = head.Newest, true
	kv.Store(t.base, headKey, head)
}

// Snapshots lists those in any state, oldest first.
func (t *Txn) Snapshots() (list []*pb.Snapshot) {
	t.base.Scan(kv.Snapshots.Key(), nil, func(key, value []byte) bool {
		list = append(list, new(pb.Snapshot))
		return kv.Decode(t, key, value, list[len(list)-1])
	})
	return list
}

// Snapshot returns the one with that id, or nil.
func (t *Txn) Snapshot(id uint64) *pb.Snapshot {
	if s := new(pb.Snapshot); kv.Load(t.base, kv.Snapshots.Key(id), s) {
		return s
	}
	return nil
}

func (t *Txn) store(s *pb.Snapshot) { kv.Store(t.base, kv.Snapshots.Key(s.Id), s) }

// Begin fixes the instant of a snapshot, whose id must be new, and gives it a tag.
// It reports whether one was free.
func (t *Txn) Begin(s *pb.Snapshot, held func(tag uint64) bool) bool {
	head := t.head()
	if s.Tag = nextTag(head.Tag, t.Snapshots(), held); s.Tag == 0 {
		return false
	}
	s.State, head.Tag, head.Newest = pb.Snapshot_CREATING, s.Tag, s.Id
	t.storeHead(head)
	t.store(s)
	return true
}

// nextTag goes round, and skips tags that clients hold, so that an old handle does
// not come to mean a new file. Yet no client can stop snapshots by holding them all.
func nextTag(tag uint64, others []*pb.Snapshot, held func(tag uint64) bool) (fallback uint64) {
	for range posix.MaxSnapshotTag {
		tag = tag%posix.MaxSnapshotTag + 1
		if slices.ContainsFunc(others, func(other *pb.Snapshot) bool { return other.Tag == tag }) {
			continue
		}
		if !held(tag) {
			return tag
		}
		fallback = cmp.Or(fallback, tag)
	}
	return fallback
}

// Publish brings a snapshot into view.
func (t *Txn) Publish(s *pb.Snapshot, now int64) {
	t.base.Set(kv.Tags.Key(s.Tag), binary.BigEndian.AppendUint64(nil, s.Id))
	t.enter(s, pb.Snapshot_READY, now)
}

// Retire takes a snapshot out of view. Clear must follow.
func (t *Txn) Retire(s *pb.Snapshot, now int64) {
	t.base.Delete(kv.Tags.Key(s.Tag))
	t.enter(s, pb.Snapshot_DELETING, now)
}

func (t *Txn) enter(s *pb.Snapshot, state pb.Snapshot_State, now int64) {
	head := t.head()
	s.State, head.Changed, t.listed = state, now, nil
	t.storeHead(head)
	t.store(s)
}
