// Package ledger lays the block map out in the master's store, and keeps its
// indexes in step with its records.
package ledger

import (
	"encoding/binary"
	"fmt"

	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

const (
	blocks   kv.Space = 'B' // block: BlockRecord
	doomed   kv.Space = 'D' // node, block
	files    kv.Space = 'F' // block, inode: bytes used
	garbage  kv.Space = 'G' // block
	nodes    kv.Space = 'N' // node: NodeRecord
	owned    kv.Space = 'O' // session, block
	ailing   kv.Space = 'Q' // health, block
	replicas kv.Space = 'R' // node, block: Summary
	sweeps   kv.Space = 'S' // node: the block to go on from
	totals   kv.Space = 'T' // BlockTotals
	untidy   kv.Space = 'U' // inode: Stamp
	wasteful kv.Space = 'W' // block: Stamp
)

// Index is an ordered set of ids in the store, each with a number.
type Index struct{ prefix []byte }

// Doomed holds the orders to delete replicas on a node.
func Doomed(node uint64) Index { return Index{doomed.Key(node)} }

// Files holds the inodes that use a block, with the bytes that each uses.
func Files(block uint64) Index { return Index{files.Key(block)} }

// Garbage holds the blocks that are released and unused.
func Garbage() Index { return Index{garbage.Key()} }

// Owned holds the blocks of a session.
func Owned(session uint64) Index { return Index{owned.Key(session)} }

// Ailing holds the blocks of one health other than HEALTHY.
func Ailing(health pb.BlockRecord_Health) Index { return Index{ailing.Key(uint64(health))} }

// Replicas holds the blocks on a node, each with its replica's Summary.
func Replicas(node uint64) Index { return Index{replicas.Key(node)} }

// Sweeps holds the nodes whose blocks need their health assessed again, each
// with the block to go on from.
func Sweeps() Index { return Index{sweeps.Key()} }

func (x Index) key(id uint64) []byte {
	return binary.BigEndian.AppendUint64(x.prefix[:len(x.prefix):len(x.prefix)], id)
}

// Set adds an id or changes its number.
func (x Index) Set(tx kv.Txn, id, number uint64) {
	tx.Set(x.key(id), binary.AppendUvarint(nil, number))
}

// Delete removes an id.
func (x Index) Delete(tx kv.Txn, id uint64) { tx.Delete(x.key(id)) }

// Has reports whether an id is present.
func (x Index) Has(tx kv.Txn, id uint64) bool { return tx.Get(x.key(id)) != nil }

// Get returns an id's number, or zero.
func (x Index) Get(tx kv.Txn, id uint64) uint64 {
	number, _ := binary.Uvarint(tx.Get(x.key(id)))
	return number
}

// Entry is a member of an Index.
type Entry struct{ ID, Number uint64 }

// Page returns the first limit entries that are not below from.
func (x Index) Page(tx kv.Txn, from uint64, limit int) []Entry {
	var page []Entry
	tx.Scan(x.prefix, x.key(from), func(key, value []byte) bool {
		number, size := binary.Uvarint(value)
		if size <= 0 || len(key) != len(x.prefix)+8 {
			tx.Fail(fmt.Errorf("index entry %x has an unknown format", key))
			return false
		}
		page = append(page, Entry{binary.BigEndian.Uint64(key[len(x.prefix):]), number})
		return len(page) < limit
	})
	return page
}

// Nodes returns every node's record.
func Nodes(tx kv.Txn) map[uint64]*pb.NodeRecord {
	records := map[uint64]*pb.NodeRecord{}
	tx.Scan(nodes.Key(), nodes.Key(), func(key, value []byte) bool {
		record := &pb.NodeRecord{}
		records[kv.Number(key, 0)] = record
		return kv.Decode(tx, key, value, record)
	})
	return records
}

// PutNode stores a node's record.
func PutNode(tx kv.Txn, id uint64, record *pb.NodeRecord) { kv.Store(tx, nodes.Key(id), record) }

// Totals counts the blocks, indexed by health.
func Totals(tx kv.Txn) []uint64 {
	var record pb.BlockTotals
	kv.Load(tx, totals.Key(), &record)
	counts := make([]uint64, len(pb.BlockRecord_Health_name))
	copy(counts, record.GetByHealth())
	return counts
}
