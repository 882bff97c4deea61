package blocks

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/dfs/dfs/internal/wake"
	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/blocks/nodes"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/pb"
)

// syncQuorum replicas on disk survive a power cut and the loss of a machine with
// it. Not waiting for more keeps one frozen or slow node out of every fsync.
const syncQuorum = 2

// Syncer has chunkds sync their replicas.
type Syncer interface {
	// Sync fails with packet.NotFound or packet.Short if the chunkd lacks the bytes.
	Sync(ctx context.Context, at *pb.Location, block, length uint64) (synced uint64, err error)
	Close()
}

// Synced returns how much of a block is on disk: everything, if it is deleted or
// no file can use more of it. A file may keep a mark above that, for bytes that it
// gave up before a power cut took them.
func (m *Manager) Synced(tx kv.Txn, block uint64) uint64 {
	b := ledger.Load(tx, block)
	if b == nil || b.Sealed && b.Synced >= max(b.Length, b.Committed) {
		return math.MaxUint64
	}
	return b.Synced
}

// quorumSynced is the synced length that the replicas' own reports support.
func quorumSynced(b *pb.BlockRecord) uint64 {
	synced := make([]uint64, len(b.Replicas))
	for i, r := range b.Replicas {
		synced[i] = r.Synced
	}
	slices.Sort(synced)
	return synced[max(len(synced)-syncQuorum, 0)]
}

// Sync has blocks synced up to their marks, and records that. It waits through
// outages, and fails with EIO if no replica has the bytes. The caller must not
// hold the master's mutex.
func (m *Manager) Sync(ctx context.Context, marks []*pb.BlockMark) error {
	if len(marks) == 1 {
		return m.syncBlock(ctx, marks[0])
	}
	return syncEach(ctx, marks, m.syncBlock)
}

func syncEach(ctx context.Context, marks []*pb.BlockMark, sync func(context.Context, *pb.BlockMark) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for _, mark := range marks {
		group.Go(func() error { return sync(ctx, mark) })
	}
	return group.Wait()
}

func (m *Manager) syncBlock(ctx context.Context, mark *pb.BlockMark) error {
	for {
		var b *pb.BlockRecord
		if err := m.update(func(tx kv.Txn) { b = ledger.Load(tx, mark.GetBlock()) }); err != nil {
			return err
		}
		if b == nil || b.Synced >= mark.GetLength() {
			return nil
		}
		var holders []nodes.Node
		for _, r := range b.Replicas {
			if !r.Settled || r.Length >= mark.GetLength() {
				holders = append(holders, m.table.Get(r.Node))
			}
		}
		synced, lacking := m.syncReplicas(ctx, holders, mark)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case synced > 0:
			return m.update(func(tx kv.Txn) { raiseSynced(tx, mark) })
		case lacking == len(holders):
			return fmt.Errorf("no replica of block %d has its first %d bytes: %w", mark.GetBlock(), mark.GetLength(), syscall.EIO)
		}
		if err := wake.Sleep(ctx, m.config.Tick/2); err != nil {
			return err
		}
	}
}

// syncReplicas asks the live holders at once, and counts their answers until a
// quorum has synced or all have answered.
func (m *Manager) syncReplicas(ctx context.Context, holders []nodes.Node, mark *pb.BlockMark) (synced, lacking int) {
	answers, asked := make(chan error, len(holders)), 0
	for _, n := range holders {
		if n.Live() {
			asked++
			go func() {
				// A straggler may finish: cutting it off would cost its connection.
				_, err := m.config.Syncer.Sync(m.life, n.Location(), mark.GetBlock(), mark.GetLength())
				answers <- err
			}()
		}
	}
	for ; asked > 0 && synced < syncQuorum; asked-- {
		select {
		case <-ctx.Done():
			return 0, 0
		case err := <-answers:
			if err == nil {
				synced++
			} else if errors.Is(err, packet.NotFound) || errors.Is(err, packet.Short) {
				lacking++
			}
		}
	}
	return synced, lacking
}

func raiseSynced(tx kv.Txn, mark *pb.BlockMark) {
	if b := ledger.Load(tx, mark.GetBlock()); b != nil && b.Synced < mark.GetLength() {
		b.Synced = mark.GetLength()
		ledger.Store(tx, mark.GetBlock(), b)
	}
}
