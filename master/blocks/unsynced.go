package blocks

import (
	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// Unsynced lists the committed bytes that may not be on disk yet. Missing blocks are
// left out, since no wait would help them.
func (m *Manager) Unsynced(tx kv.Txn) (marks []*pb.BlockMark) {
	for _, id := range ledger.MaybeUnsynced(tx) {
		if b := ledger.Load(tx, id); b.GetUsed() > 0 && b.Synced < b.Committed && b.Health != pb.BlockRecord_MISSING {
			marks = append(marks, &pb.BlockMark{Block: id, Length: b.Committed})
		}
	}
	return marks
}
