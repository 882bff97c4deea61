package blocks

import (
	"context"
	"errors"
	"syscall"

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

// SyncExisting is Sync, but passes over bytes that no replica has. Otherwise a client
// could stop all snapshots, by committing bytes that it never wrote.
func (m *Manager) SyncExisting(ctx context.Context, marks []*pb.BlockMark) error {
	return syncEach(ctx, marks, func(ctx context.Context, mark *pb.BlockMark) error {
		if err := m.syncBlock(ctx, mark); !errors.Is(err, syscall.EIO) {
			return err
		}
		return nil
	})
}
