package ledger

import (
	"time"

	"github.com/dfs/dfs/master/kv"
)

// Queue is an index of what compaction has yet to look at, each with a Stamp.
type Queue struct{ Index }

// Wasteful holds the released blocks that may be worth rewriting.
func Wasteful() Queue { return Queue{Index{wasteful.Key()}} }

// Untidy holds the files that may be fragmented, or have the wrong number of copies.
func Untidy() Queue { return Queue{Index{untidy.Key()}} }

// Stamp has two Unix times of 32 bits: when an entry was queued, and last touched.
// Ages wrap, so a stamp from a master whose clock is ahead holds nothing up.
type Stamp uint64

// Waited is the time since the entry was queued.
func (s Stamp) Waited(now time.Time) time.Duration { return age(uint32(s>>32), now) }

// Quiet is the time since the entry was touched.
func (s Stamp) Quiet(now time.Time) time.Duration { return age(uint32(s), now) }

func age(then uint32, now time.Time) time.Duration {
	return time.Duration(uint32(now.Unix())-then) * time.Second
}

// Touch queues an id, or notes that it has changed again. It writes once a second at most.
func (q Queue) Touch(tx kv.Txn, id uint64, now time.Time) {
	old, second := q.Get(tx, id), uint64(uint32(now.Unix()))
	queued := old >> 32
	if old == 0 {
		queued = second
	}
	if stamp := queued<<32 | second; stamp != old {
		q.Set(tx, id, stamp)
	}
}

// Settle removes an entry, unless it has been touched since it was read.
func (q Queue) Settle(tx kv.Txn, entry Entry) (settled bool) {
	if settled = q.Get(tx, entry.ID) == entry.Number; settled {
		q.Delete(tx, entry.ID)
	}
	return settled
}
