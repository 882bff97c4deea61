// Package history keeps what snapshots need of the namespace's records, and reads
// them back. It does no I/O of its own.
//
// Making a snapshot only notes an id. The first change to a key after that saves
// its old value, as a version under the newest snapshot's id. What a snapshot has
// for a key is therefore the first version from its id on, or else the live value.
//
// Nothing is saved for what no snapshot can see. Ids grow with time, so that is any
// inode numbered above the newest snapshot; and cookies do, so it is any entry
// above its directory's last cookie at the time.
//
// Extents are not saved here, since compaction must be free to move them: package
// namespace keeps replaced ones in the shadow that an inode's version names.
package history

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/kv"
)

// stepBytes of versions fill a transaction.
const stepBytes = 1 << 20

// Txn is a kv.Txn that saves old values as it writes. A key with the number of a
// frozen inode is read from that inode's snapshot.
type Txn struct {
	base kv.Txn
	// newest is the id of the newest snapshot, once known is set.
	newest uint64
	known  bool
	// written counts the bytes of the versions stored.
	written int
	// listed remembers the last directory of snapshots that was read.
	listed *snapshotsDir
}

// Wrap returns a transaction that keeps the history of tx.
func Wrap(tx kv.Txn) *Txn { return &Txn{base: tx} }

// owner returns the inode that a key or prefix belongs to, or zero if snapshots do
// not cover it.
func owner(key []byte) uint64 {
	if len(key) > 8 {
		switch kv.Space(key[0]) {
		case kv.Inodes, kv.Xattrs, kv.Names, kv.Listings, kv.Parents:
			return kv.Number(key, 0)
		}
	}
	return 0
}

// renumber returns a copy of a key for another inode.
func renumber(key []byte, ino uint64) []byte {
	key = slices.Clone(key)
	binary.BigEndian.PutUint64(key[1:], ino)
	return key
}

// Get implements kv.Txn.
func (t *Txn) Get(key []byte) []byte {
	switch ino := owner(key); {
	case !posix.Frozen(ino):
		return t.base.Get(key)
	case posix.IsSnapshotsDir(ino):
		return t.snapshotsDir(ino).get(key)
	default:
		return t.viewOf(ino).get(key)
	}
}

// Scan implements kv.Txn.
func (t *Txn) Scan(prefix, from []byte, visit func(key, value []byte) bool) {
	switch ino := owner(prefix); {
	case !posix.Frozen(ino):
		t.base.Scan(prefix, from, visit)
	case posix.IsSnapshotsDir(ino):
		t.snapshotsDir(ino).scan(prefix, from, visit)
	default:
		t.viewOf(ino).scan(prefix, from, visit)
	}
}

// Set implements kv.Txn.
func (t *Txn) Set(key, value []byte) {
	t.save(key)
	t.base.Set(key, value)
}

// Delete implements kv.Txn.
func (t *Txn) Delete(key []byte) {
	t.save(key)
	t.base.Delete(key)
}

// Fail implements kv.Txn.
func (t *Txn) Fail(err error) { t.base.Fail(err) }

// Full reports whether a job that runs in steps should end this one. t may be nil.
func (t *Txn) Full() bool { return t != nil && t.written >= stepBytes }

// predates reports whether an inode is older than the newest snapshot.
func (t *Txn) predates(ino uint64) bool { return ino != 0 && ino < t.newestID() }

func (t *Txn) newestID() uint64 {
	if !t.known {
		t.newest, t.known = t.head().Newest, true
	}
	return t.newest
}

// save keeps the value of a key that is about to change, if a snapshot needs it.
func (t *Txn) save(key []byte) {
	ino := owner(key)
	if posix.Frozen(ino) {
		t.Fail(fmt.Errorf("key %x belongs to a snapshot, and cannot change", key))
		return
	}
	if !t.predates(ino) {
		return
	}
	// The checks come in the order that spares a new name any read of the disk.
	newest := view{Txn: t, id: t.newest}
	if kv.Space(key[0]) == kv.Listings && !newest.sees(key, nil) {
		return
	}
	// Only for a parent does the inode not tell that a key is newer than the snapshot.
	old := t.base.Get(key)
	if old == nil && kv.Space(key[0]) != kv.Parents || kv.Space(key[0]) == kv.Names && !newest.sees(key, old) {
		return
	}
	if t.base.Get(versionKey(key, t.newest)) == nil {
		t.addVersion(key, t.newest, t.versionOf(key, old))
	}
}
