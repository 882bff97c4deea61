package blocks

import (
	"fmt"
	"math"
	"slices"
	"syscall"

	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/blocks/repair"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// owned returns a block's record if the session owns it.
func owned(tx kv.Txn, session, block uint64) *pb.BlockRecord {
	if b := ledger.Load(tx, block); b != nil && b.Owner == session && session != 0 {
		return b
	}
	return nil
}

// Seal ends the appends to a block of the session. It does nothing to any other.
func (m *Manager) Seal(tx kv.Txn, session uint64, request *pb.SealBlock) error {
	b := owned(tx, session, request.GetBlock())
	if b == nil {
		return nil
	}
	seal(b, request)
	if request.GetRelease() || request.GetLength() == 0 {
		m.release(tx, request.GetBlock(), b)
	} else {
		m.save(tx, request.GetBlock(), b)
	}
	return nil
}

// seal takes the writer's word for the survivors, until they speak for themselves.
func seal(b *pb.BlockRecord, request *pb.SealBlock) {
	if b.Sealed {
		return
	}
	b.Sealed = true
	b.Stamp++
	b.Length = max(request.GetLength(), b.Committed)
	b.Synced = max(b.Synced, min(request.GetSynced(), b.Length))
	for _, r := range b.Replicas {
		if !r.Settled && !slices.Contains(request.GetFailed(), r.Node) {
			r.Length = max(r.Length, b.Length)
		}
	}
}

// Release says that the session commits no more bytes of a block. It does nothing
// to a block that is not the session's.
func (m *Manager) Release(tx kv.Txn, session, block uint64) error {
	if b := owned(tx, session, block); b != nil {
		m.release(tx, block, b)
	}
	return nil
}

// release takes a block from its owner. Bytes that were never committed can no
// longer be, so a replica without them is whole.
func (m *Manager) release(tx kv.Txn, id uint64, b *pb.BlockRecord) {
	seal(b, nil)
	b.Owner, b.Length = 0, min(b.Length, b.Committed)
	m.save(tx, id, b)
	m.noteUnused(tx, id, b)
	m.noteWaste(tx, id, b)
}

// Reclaim seals a session's blocks at their highest committed offsets, and
// releases them.
func (m *Manager) Reclaim(tx kv.Txn, session uint64) {
	for _, entry := range ledger.Owned(session).Page(tx, 0, math.MaxInt) {
		if b := owned(tx, session, entry.ID); b != nil {
			m.release(tx, entry.ID, b)
		}
	}
}

// Admit checks and records that a commit uses a block up to end, and that the
// writer has seen it synced that far. It fails with EBADF if the bytes must be
// written again.
func (m *Manager) Admit(tx kv.Txn, session, block, end, synced uint64) error {
	b := owned(tx, session, block)
	switch {
	case b == nil:
		return fmt.Errorf("block %d does not belong to this session: %w", block, syscall.EBADF)
	case b.Sealed && end > b.Length:
		return fmt.Errorf("block %d was sealed at %d, below %d: %w", block, b.Length, end, syscall.EBADF)
	case end > b.Committed || synced > b.Synced:
		b.Committed, b.Synced = max(b.Committed, end), max(b.Synced, synced)
		ledger.StoreMarks(tx, block, b)
	}
	return nil
}

// Reference records that a file uses delta more, or fewer, bytes of a block.
func (m *Manager) Reference(tx kv.Txn, block, ino uint64, delta int64) {
	if delta == 0 {
		return
	}
	b, files := ledger.Load(tx, block), ledger.Files(block)
	used := int64(files.Get(tx, ino)) + delta
	switch {
	case b == nil || used < 0:
		tx.Fail(fmt.Errorf("inode %d cannot use %+d bytes of block %d: the block map disagrees with its extents", ino, delta, block))
		return
	case used == 0:
		files.Delete(tx, ino)
	default:
		files.Set(tx, ino, uint64(used))
	}
	b.Used += uint64(delta)
	ledger.StoreMarks(tx, block, b)
	m.noteUnused(tx, block, b)
	if delta < 0 {
		m.noteWaste(tx, block, b)
	}
}

// noteUnused queues a block for the collector, which looks at it again: the same
// transaction may yet give it another user.
func (m *Manager) noteUnused(tx kv.Txn, id uint64, b *pb.BlockRecord) {
	if repair.Unused(b) {
		ledger.Garbage().Set(tx, id, 0)
		m.garbage.add(id)
	}
}
