package history

import (
	"slices"

	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// clearPage versions keep the master's mutex for a few milliseconds.
const clearPage = 128

// Bequeath empties the shadow of a version, into that of its heir if there is one.
// It reports whether it is done; otherwise the transaction must end.
type Bequeath func(v, heir *Version) (done bool)

// Clear does a step of deleting the oldest retired snapshot, and reports whether
// there was any. Until its last step a snapshot collects versions like any other.
func (t *Txn) Clear(bequeath Bequeath) (worked bool) {
	all := t.Snapshots()
	i := slices.IndexFunc(all, func(s *pb.Snapshot) bool { return s.State == pb.Snapshot_DELETING })
	if i < 0 {
		return false
	}
	s, previous := all[i], view{Txn: t}
	if i > 0 {
		previous.id = all[i-1].Id
	}
	page := t.journal(s)
	for _, e := range page {
		if t.Full() || !t.pass(e.key, s.Id, previous, bequeath) {
			t.store(s)
			return true
		}
		t.base.Delete(kv.Journals.Key(s.Id, e.position))
		s.Cleared = e.position
	}
	if len(page) == clearPage {
		t.store(s)
		return true
	}
	t.base.Delete(kv.Snapshots.Key(s.Id))
	if head := t.head(); head.Newest == s.Id {
		head.Newest = previous.id
		t.storeHead(head)
	}
	return true
}

type journalEntry struct {
	position uint64
	key      []byte
}

func (t *Txn) journal(s *pb.Snapshot) (page []journalEntry) {
	t.base.Scan(kv.Journals.Key(s.Id), kv.Journals.Key(s.Id, s.Cleared+1), func(key, value []byte) bool {
		page = append(page, journalEntry{kv.Number(key, 1), slices.Clone(value)})
		return len(page) < clearPage
	})
	return page
}

// pass takes a version from a snapshot, and leaves to the previous one what that
// needs of it. It reports whether it is done.
func (t *Txn) pass(key []byte, id uint64, previous view, bequeath Bequeath) (done bool) {
	v := t.version(key, id)
	switch {
	case v == nil:
		return true
	case previous.sees(key, v.Value) && t.version(key, previous.id) == nil:
		v.Cleared = 0
		t.addVersion(key, previous.id, v.Version)
	case v.holdsBytes():
		var heir *Version
		if owner(key) < previous.id {
			heir = t.keeperBefore(key, id)
		}
		if v.Shadow != 0 && !bequeath(v, heir) {
			return false
		}
		if heir != nil && v.Bound < heir.Bound {
			heir.Bound = v.Bound
			t.Store(heir)
		}
	}
	t.base.Delete(v.key)
	return true
}
