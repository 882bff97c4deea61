package blocks

import "github.com/dfs/dfs/proto/pb"

// Traffic returns the latest counts of each chunkd that attends this leader.
func (m *Manager) Traffic() map[uint64]*pb.Traffic {
	traffic := map[uint64]*pb.Traffic{}
	for _, n := range m.table.All() {
		if n.Connected {
			traffic[n.ID] = n.Traffic
		}
	}
	return traffic
}
