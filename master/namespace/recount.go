package namespace

import (
	"slices"

	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// When the quotas that a directory hands down change, it goes on a stored stack
// with the name that its recount has reached. The tree may change in any way
// meanwhile: each change takes its quotas from the parents as they are then, and a
// parent that is out of date has its own turn still to come.

const (
	// recountWork bounds the inodes that one transaction visits.
	recountWork = 512
	// An inode counts once more for every inodeBytes that it has, as with long ACLs.
	// Otherwise a step could exceed a write set, and would fail for ever.
	inodeBytes = 1 << 10
)

var recountsKey = append(kv.Counters.Key(), "recounts"...)

// Counting reports whether the usage of some quota may be incomplete.
func (t *Tx) Counting() bool { return t.number(recountsKey) > 0 }

func (t *Tx) pushRecount(dir uint64) {
	t.pushed++
	height := t.number(recountsKey) + 1
	t.setNumber(recountsKey, height)
	kv.Store(t.KV, kv.Recounts.Key(height), &pb.Entry{Dir: dir})
}

// Recount does a step of the counting, and reports whether that was the last.
// Nothing that a client can see changes, so leases do not matter.
func (t *Tx) Recount() (done bool) { return t.recountSome(recountWork) }

func (t *Tx) recountSome(work int) (done bool) {
	for limit := t.work + work; t.work < limit; t.work++ {
		height, place := t.number(recountsKey), new(pb.Entry)
		if height == 0 {
			return true
		}
		key := kv.Recounts.Key(height)
		kv.Load(t.KV, key, place)
		children, work, more := t.children(place, limit-t.work)
		if t.work += work; more {
			kv.Store(t.KV, key, place)
		} else {
			t.KV.Delete(key)
			t.setNumber(recountsKey, height-1)
		}
		if dir, err := t.current(place.Dir); err == nil {
			t.recountChildren(dir, children)
		}
	}
	return !t.Counting()
}

func (t *Tx) recountChildren(dir *pb.Inode, children []uint64) {
	handed := HandedDown(dir)
	for _, ino := range children {
		n, err := t.current(ino)
		if err != nil {
			continue
		}
		before := n.Quotas
		if t.rehome(n, handed); !slices.Equal(before, n.Quotas) {
			kv.Store(t.KV, kv.Inodes.Key(ino), n)
		}
	}
}

// children returns inodes of a directory from a name on, until their work reaches
// limit, and moves the place to the next name, if there is one.
func (t *Tx) children(place *pb.Entry, limit int) (list []uint64, work int, more bool) {
	prefix := kv.Names.Key(place.Dir)
	var e pb.Entry
	t.KV.Scan(prefix, nameKey(place.Dir, place.Name), func(key, value []byte) bool {
		if more = work >= limit; more {
			place.Name = slices.Clone(key[len(prefix):])
		} else if kv.Decode(t.KV, key, value, &e) {
			list = append(list, e.Ino)
			work += 1 + len(t.KV.Get(kv.Inodes.Key(e.Ino)))/inodeBytes
		}
		return !more
	})
	return list, work, more
}

// current is like Peek, but sees what the operation has changed.
func (t *Tx) current(ino uint64) (*pb.Inode, error) {
	for _, use := range t.Used {
		if use.Inode.Ino == ino {
			return use.Inode, nil
		}
	}
	return t.Peek(ino)
}
