package history

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// scanPage bounds the live keys, and the versions, that a scan holds at once.
const scanPage = 256

// view reads one snapshot. With an id of zero it has nothing.
type view struct {
	*Txn
	id, tag uint64
}

func (t *Txn) viewOf(ino uint64) view {
	v := view{Txn: t, tag: posix.Tag(ino)}
	if id := t.base.Get(kv.Tags.Key(v.tag)); len(id) == 8 {
		v.id = binary.BigEndian.Uint64(id)
	}
	return v
}

// find returns the version of a live key that applies, or nil if the live value does.
func (v view) find(key []byte) (found *Version) {
	if found = v.version(key, v.id); found == nil && v.id != v.newestID() {
		v.versions(key, v.id, func(_ uint64, next *Version) bool {
			found = next
			return false
		})
	}
	return found
}

// inode returns an inode under its live number, or nil if it had no name then.
func (v view) inode(ino uint64) *pb.Inode {
	if ino >= v.id {
		return nil
	}
	key, n := kv.Inodes.Key(ino), new(pb.Inode)
	if saved := v.find(key); saved != nil {
		n = saved.Inode
	} else {
		kv.Load(v.base, key, n)
	}
	if n.GetNlink() == 0 {
		return nil
	}
	return n
}

// sees reports whether the snapshot can have the value, under a live key.
func (v view) sees(key, value []byte) bool {
	if isEntry(key) {
		return v.hasEntry(v.inode(owner(key)), key, value)
	}
	return owner(key) < v.id
}

func isEntry(key []byte) bool { return kv.Space(key[0]) == kv.Names || kv.Space(key[0]) == kv.Listings }

// hasEntry reports whether a directory, as the snapshot has it, is old enough for an entry.
func (v view) hasEntry(dir *pb.Inode, key, value []byte) bool {
	if dir == nil {
		return false
	}
	if kv.Space(key[0]) == kv.Listings {
		return kv.Number(key, 1) == dir.Generation && kv.Number(key, 2) <= dir.LastCookie
	}
	var e pb.Entry
	return kv.Decode(v, key, value, &e) && e.Cookie <= dir.LastCookie
}

func (v view) get(frozen []byte) []byte {
	ino := posix.Live(owner(frozen))
	key := renumber(frozen, ino)
	if kv.Space(key[0]) == kv.Inodes {
		n := v.inode(ino)
		if n == nil {
			return nil
		}
		n.Ino, n.Parent, n.Unsynced = v.number(n.Ino), v.number(n.Parent), nil
		for i, dir := range n.OtherParents {
			n.OtherParents[i] = v.number(dir)
		}
		return kv.Encode(v, key, n)
	}
	value := v.base.Get(key)
	if saved := v.find(key); saved != nil {
		value = saved.Value
	}
	if value == nil || !v.sees(key, value) {
		return nil
	}
	return v.retag(key, value)
}

func (v view) number(ino uint64) uint64 {
	if ino == 0 {
		return 0
	}
	return posix.Tagged(v.tag, ino)
}

// retag makes an entry lead to the snapshot's inode.
func (v view) retag(key, value []byte) []byte {
	var e pb.Entry
	if !isEntry(key) || !kv.Decode(v, key, value, &e) {
		return value
	}
	e.Ino = v.number(e.Ino)
	return kv.Encode(v, key, &e)
}

// scan visits entries of a directory, or parents of a file. It reads a page before it visits any of
// it, because a Get in a snapshot may scan too.
func (v view) scan(prefix, from []byte, visit func(key, value []byte) bool) {
	frozen := owner(prefix)
	n := v.inode(posix.Live(frozen))
	if n == nil {
		return
	}
	from = renumber([]byte(max(string(prefix), string(from))), n.Ino)
	for prefix = renumber(prefix, n.Ino); from != nil; {
		var page map[string][]byte
		page, from = v.page(prefix, from)
		for _, name := range slices.Sorted(maps.Keys(page)) {
			key, value := []byte(name), page[name]
			seen := value != nil && (!isEntry(key) || v.hasEntry(n, key, value))
			if seen && !visit(renumber(key, frozen), v.retag(key, value)) {
				return
			}
			if !seen && kv.Space(key[0]) == kv.Listings {
				return // the rest are newer still
			}
		}
	}
}

// page lays versions over live keys, and returns where the next page starts, or nil.
func (v view) page(prefix, from []byte) (page map[string][]byte, next []byte) {
	live := map[string][]byte{}
	v.base.Scan(prefix, from, func(key, value []byte) bool {
		if len(live) == scanPage {
			next = slices.Clone(key)
			return false
		}
		live[string(key)] = slices.Clone(value)
		return true
	})
	page = map[string][]byte{}
	v.base.Scan(append(kv.Versions.Key(), prefix...), append(kv.Versions.Key(), from...), func(stored, value []byte) bool {
		var saved pb.Version
		key, id := SplitKey(stored)
		switch _, found := page[string(key)]; {
		case next != nil && string(key) >= string(next):
			return false
		case id < v.id || found:
		case len(page) == scanPage:
			next = slices.Clone(key)
			return false
		case kv.Decode(v, stored, value, &saved):
			page[string(key)] = saved.Value
		}
		return true
	})
	for key, value := range live {
		if _, saved := page[key]; !saved && (next == nil || key < string(next)) {
			page[key] = value
		}
	}
	return page, next
}
