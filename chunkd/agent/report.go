package agent

import (
	"math"
	"slices"

	"github.com/dfs/dfs/chunkd/store"
	"github.com/dfs/dfs/proto/pb"
)

const pageSize = 1024

// inventory is the part of the store that a report reads.
type inventory interface {
	List() []store.Replica
	Get(id uint64) (store.Replica, bool)
}

// fullReport lists the replicas in pages, between which they may change. The zero
// value is a report that has not begun.
type fullReport struct {
	// next is the first block of the next page.
	next uint64
	// pending holds the blocks still to list, in order. It is empty between reports.
	pending []uint64
}

// include adds a replica that has appeared since the report began. Left out of
// its page, it would be taken for lost.
func (r *fullReport) include(id uint64) {
	if len(r.pending) == 0 || id < r.next {
		return
	}
	if i, found := slices.BinarySearch(r.pending, id); !found {
		r.pending = slices.Insert(r.pending, i, id)
	}
}

// nextPage describes the replicas of the next page as they are now.
func (r *fullReport) nextPage(replicas inventory, page *pb.TaskResult) {
	if len(r.pending) == 0 {
		for _, replica := range replicas.List() {
			r.pending = append(r.pending, replica.ID)
		}
		slices.Sort(r.pending)
	}
	ids := r.pending[:min(len(r.pending), pageSize)]
	for _, id := range ids {
		if replica, ok := replicas.Get(id); ok {
			page.Replicas = append(page.Replicas, describe(replica))
		}
	}
	page.First = r.next
	if len(ids) == len(r.pending) {
		page.Last, *r = math.MaxUint64, fullReport{}
		return
	}
	page.Last = ids[len(ids)-1]
	r.next, r.pending = page.Last+1, r.pending[len(ids):]
}
