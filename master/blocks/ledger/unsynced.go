package ledger

import (
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

const unsynced kv.Space = 'Y' // block

// MaybeUnsynced lists the blocks that have an owner, and the released ones with
// committed bytes above their synced length.
func MaybeUnsynced(tx kv.Txn) (ids []uint64) {
	for _, space := range []kv.Space{owned, unsynced} {
		tx.Scan(space.Key(), nil, func(key, _ []byte) bool {
			ids = append(ids, kv.Number(key, len(key)/8-1))
			return true
		})
	}
	return ids
}

func indexUnsynced(tx kv.Txn, id uint64, old, record *pb.BlockRecord) {
	lags := func(b *pb.BlockRecord) bool { return b.GetOwner() == 0 && b.GetSynced() < b.GetCommitted() }
	switch index := (Index{unsynced.Key()}); {
	case lags(record) && !lags(old):
		index.Set(tx, id, 0)
	case lags(old) && !lags(record):
		index.Delete(tx, id)
	}
}
