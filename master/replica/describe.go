package replica

import (
	"cmp"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"

	"github.com/dfs/dfs/proto/pb"
)

// Describe lists the members in order of address. Only a leader hears from all of them.
func (r *Replica) Describe() (members []*pb.MasterStatus) {
	_ = r.do(func() { // a stopped replica describes nobody
		last := r.lastIndex()
		r.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
			member := &pb.MasterStatus{Address: r.addressOf(id), Reachable: r.isLive(id), Learner: p.IsLearner}
			if id != r.state.Member {
				member.Lag = last - min(p.Match, last)
			}
			members = append(members, member)
		})
	})
	slices.SortFunc(members, func(a, b *pb.MasterStatus) int { return cmp.Compare(a.Address, b.Address) })
	return members
}
