package filelock

import "github.com/dfs/dfs/proto/pb"

// maxDescribed bounds the locks of one file that an operator is shown.
const maxDescribed = 16

// Describe lists the first locks for an operator.
func (t Table) Describe() (list []*pb.HeldLock) {
	for _, l := range t[:min(len(t), maxDescribed)] {
		list = append(list, &pb.HeldLock{Exclusive: l.Type == pb.Lock_EXCLUSIVE, Flock: l.Flock, Start: l.Start, End: l.End, Pid: l.Pid})
	}
	return list
}
