package ledger

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// Load returns a block's record, or nil.
func Load(tx kv.Txn, id uint64) *pb.BlockRecord {
	record := &pb.BlockRecord{}
	if !kv.Load(tx, blocks.Key(id), record) {
		return nil
	}
	return record
}

// IDs returns the first limit blocks that are not below from.
func IDs(tx kv.Txn, from uint64, limit int) (ids []uint64) {
	tx.Scan(blocks.Key(), blocks.Key(from), func(key, _ []byte) bool {
		ids = append(ids, kv.Number(key, 0))
		return len(ids) < limit
	})
	return ids
}

// StoreMarks stores a record whose owner, health and replicas have not changed,
// nor its marks since its release, so that no index is touched.
func StoreMarks(tx kv.Txn, id uint64, record *pb.BlockRecord) { kv.Store(tx, blocks.Key(id), record) }

// Store stores a record, or deletes it if it is nil, and updates the indexes.
func Store(tx kv.Txn, id uint64, record *pb.BlockRecord) (changed bool) {
	old := Load(tx, id)
	if proto.Equal(old, record) {
		return false
	}
	if record == nil {
		tx.Delete(blocks.Key(id))
	} else {
		kv.Store(tx, blocks.Key(id), record)
	}
	indexOwner(tx, id, old.GetOwner(), record.GetOwner())
	indexHealth(tx, id, old, record)
	indexUnsynced(tx, id, old, record)
	indexReplicas(tx, id, old, record)
	return true
}

func indexOwner(tx kv.Txn, id, old, owner uint64) {
	if old != owner && old != 0 {
		Owned(old).Delete(tx, id)
	}
	if old != owner && owner != 0 {
		Owned(owner).Set(tx, id, 0)
	}
}

func indexHealth(tx kv.Txn, id uint64, old, record *pb.BlockRecord) {
	if old != nil && record != nil && old.GetHealth() == record.GetHealth() {
		return
	}
	counts := Totals(tx)
	if old != nil {
		counts[old.GetHealth()]--
	}
	if record != nil {
		counts[record.GetHealth()]++
	}
	kv.Store(tx, totals.Key(), &pb.BlockTotals{ByHealth: counts})
	if old.GetHealth() != pb.BlockRecord_HEALTHY {
		Ailing(old.GetHealth()).Delete(tx, id)
	}
	if record.GetHealth() != pb.BlockRecord_HEALTHY {
		Ailing(record.GetHealth()).Set(tx, id, 0)
	}
}

func indexReplicas(tx kv.Txn, id uint64, old, record *pb.BlockRecord) {
	for _, r := range old.GetReplicas() {
		if Replica(record, r.GetNode()) == nil {
			Replicas(r.GetNode()).Delete(tx, id)
		}
	}
	for _, r := range record.GetReplicas() {
		if was := Replica(old, r.GetNode()); was == nil || Summary(was) != Summary(r) {
			Replicas(r.GetNode()).Set(tx, id, Summary(r))
		}
	}
}

// Summary is the length of a replica that is at rest, and otherwise zero. With
// it a full report is checked in one scan, without reading any block's record.
func Summary(r *pb.ReplicaRecord) uint64 {
	if r.GetSettled() && !r.GetCorrupt() && r.GetSynced() >= r.GetLength() {
		return r.GetLength()
	}
	return 0
}

// Replica returns a block's replica on a node, or nil.
func Replica(record *pb.BlockRecord, node uint64) *pb.ReplicaRecord {
	for _, r := range record.GetReplicas() {
		if r.GetNode() == node {
			return r
		}
	}
	return nil
}

// DropReplica takes a node's replica off a record.
func DropReplica(record *pb.BlockRecord, node uint64) {
	record.Replicas = slices.DeleteFunc(record.Replicas, func(r *pb.ReplicaRecord) bool { return r.GetNode() == node })
}
