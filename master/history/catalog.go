package history

import (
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
// Tags go round, and skip those that are held, so that an old handle does not come
// to mean a new file. It reports whether one was free.
func (t *Txn) Begin(s *pb.Snapshot, held func(tag uint64) bool) bool {
	head, others := t.head(), t.Snapshots()
	for range posix.MaxSnapshotTag {
		head.Tag = head.Tag%posix.MaxSnapshotTag + 1
		if !held(head.Tag) && !slices.ContainsFunc(others, func(other *pb.Snapshot) bool { return other.Tag == head.Tag }) {
			s.Tag, s.State, head.Newest = head.Tag, pb.Snapshot_CREATING, s.Id
			t.storeHead(head)
			t.store(s)
			return true
		}
	}
	return false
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
