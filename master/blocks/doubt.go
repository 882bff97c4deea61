package blocks

import (
	"context"
	"errors"

	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// Doubt is ReportCorrupt for a reader whose word does not count. The chunkd checks the
// replica, and its verdict is in the block map when Doubt returns. One check runs at
// a time, so false reports cannot crowd out repairs. The caller must not hold the
// master's mutex.
func (m *Manager) Doubt(ctx context.Context, report *pb.ReportCorrupt) error {
	select {
	case m.doubting <- struct{}{}:
		defer func() { <-m.doubting }()
	case <-ctx.Done():
		return ctx.Err()
	}
	var b *pb.BlockRecord
	if err := m.update(func(tx kv.Txn) { b = ledger.Load(tx, report.Block) }); err != nil {
		return err
	}
	r := ledger.Replica(b, report.Node)
	if r == nil || r.Corrupt {
		return nil
	}
	// An absent chunkd fails the task too. It is left to its scrubber.
	err := m.order(r.Node, &pb.Task{Kind: pb.Task_VERIFY, Block: &pb.Block{Id: report.Block, Stamp: b.Stamp}, Length: r.Length})
	if err != nil && !errors.Is(err, errAbsent) {
		m.nodeLog(r.Node).WithField("block", report.Block).WithError(err).Warn("a replica that a reader reported has failed its check")
	}
	return nil
}

// Writable reports whether the session may still put bytes in a block.
func (m *Manager) Writable(tx kv.Txn, session, block uint64) bool {
	b := owned(tx, session, block)
	return b != nil && !b.Sealed
}

// Owns reports whether the session has at least so many blocks.
func (m *Manager) Owns(tx kv.Txn, session uint64, count int) bool {
	return len(ledger.Owned(session).Page(tx, 0, count)) == count
}
