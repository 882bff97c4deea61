package namespace

import (
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// Chore is a stored reminder that an inode lost its last link, or that a truncate
// left extents behind. Chores are numbered in the order in which they arose.
type Chore struct {
	ID, Ino uint64
}

func (t *Tx) addChore(n *pb.Inode) {
	kv.Store(t.KV, kv.Chores.Key(t.NewID(), n.Ino), &pb.Inode{})
}

// Chores lists up to limit chores with ids in [from, before).
func Chores(tx kv.Txn, from, before uint64, limit int) (list []Chore) {
	tx.Scan(kv.Chores.Key(), kv.Chores.Key(from), func(key, _ []byte) bool {
		if kv.Number(key, 0) >= before {
			return false
		}
		list = append(list, Chore{kv.Number(key, 0), kv.Number(key, 1)})
		return len(list) < limit
	})
	return list
}

// freeing is the mode of an inode whose extents are being freed in steps.
const freeing = 0

// Progress is what became of a chore.
type Progress int

// The results of a step.
const (
	Done Progress = iota
	// Unfinished needs another step, in a new transaction.
	Unfinished
	// InUse must wait until nobody holds the inode.
	InUse
)

// Tidy does a step of a chore. Nothing that a client can see changes, so leases
// do not matter.
func (t *Tx) Tidy(c Chore, held bool) Progress {
	if t.work >= stepWork || t.History.Full() {
		return Unfinished
	}
	if n, err := t.Peek(c.Ino); err == nil {
		free := n.Nlink == 0 && !held
		if free {
			n.Mode, n.Size = freeing, 0
			t.charge(n, nil, false)
		}
		if free || n.Trimming {
			t.trim(n)
			if n.Trimming || !free {
				kv.Store(t.KV, kv.Inodes.Key(n.Ino), n)
			}
		}
		switch {
		case n.Trimming:
			return Unfinished
		case free:
			if n.HasXattrs {
				t.storeXattrs(n, nil)
			}
			t.KV.Delete(kv.Inodes.Key(n.Ino))
		case n.Nlink == 0:
			t.keepAncestors(n)
			return InUse
		}
	}
	t.KV.Delete(kv.Chores.Key(c.ID, c.Ino))
	return Done
}
