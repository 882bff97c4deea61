package agent

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/chunkd/store"
	"github.com/dfs/dfs/proto/pb"
)

// lengths is an inventory.
type lengths map[uint64]uint64

func (l lengths) List() (replicas []store.Replica) {
	for id, length := range l {
		replicas = append(replicas, store.Replica{ID: id, Length: length})
	}
	return replicas
}

func (l lengths) Get(id uint64) (store.Replica, bool) {
	length, ok := l[id]
	return store.Replica{ID: id, Length: length}, ok
}

func TestEachPageIsTrueWhenItIsMade(t *testing.T) {
	replicas := lengths{}
	for id := range uint64(3 * pageSize) {
		replicas[10*id] = 1
	}
	var report fullReport
	for range 2 {
		for next, last := uint64(0), uint64(0); last < math.MaxUint64; next = last + 1 {
			page := &pb.TaskResult{}
			report.nextPage(replicas, page)
			require.Equal(t, next, page.First)
			last = page.Last

			want, got := lengths{}, lengths{}
			for id, length := range replicas {
				if id >= page.First && id <= page.Last {
					want[id] = length
				}
			}
			for _, r := range page.Replicas {
				got[r.Block] = r.Length
			}
			require.Equal(t, want, got)

			delete(replicas, last+10)
			for _, id := range []uint64{last - 1, last + 1, last + 20} {
				replicas[id]++
				report.include(id)
			}
		}
	}
}
