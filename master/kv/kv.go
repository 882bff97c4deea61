// Package kv is the master's view of its store: an ordered map of byte strings,
// changed in transactions. It also assigns the key space.
package kv

import (
	"encoding/binary"
	"fmt"

	"github.com/dfs/dfs/proto/pb"
)

// Record is a stored message.
type Record interface {
	pb.Message
	Reset()
}

// Txn reads the store and its own writes. A failed read looks like a missing
// key, and makes the transaction fail as a whole when it ends.
//
// Neither side may change a slice once it has passed between them.
type Txn interface {
	// Get returns nil for a missing key.
	Get(key []byte) []byte
	// Scan visits, in order, the keys that have the prefix and are not below
	// from, until visit returns false. The slices are valid only during the
	// visit, which may call Get but must not write or scan.
	Scan(prefix, from []byte, visit func(key, value []byte) bool)
	// Set stores a value, which must not be empty.
	Set(key, value []byte)
	Delete(key []byte)
	// Fail makes the transaction fail, because the store holds nonsense.
	Fail(err error)
}

// Space is the first byte of a key. Digits are kept for the replicated log's own
// keys, and capital letters for the block map's.
type Space byte

// The spaces of the namespace and of sessions.
const (
	Credentials Space = 'f' // name
	Restores    Space = 'g' // a random number for each restore from a backup
	Counters    Space = 'c' // name
	Names       Space = 'd' // directory, name
	Extents     Space = 'e' // inode, generation, end offset
	Versions    Space = 'h' // key, snapshot
	Journals    Space = 'j' // snapshot, position
	Schedules   Space = 'k' // name
	Snapshots   Space = 'm' // snapshot
	Tags        Space = 't' // tag
	Inodes      Space = 'i' // inode
	Listings    Space = 'l' // directory, generation, cookie
	Outcomes    Space = 'o' // session, slot
	Parents     Space = 'a' // inode, directory
	Chores      Space = 'q' // id, inode
	Sessions    Space = 's' // session
	Evictions   Space = 'v' // session
	Quotas      Space = 'u' // id
	Recounts    Space = 'r' // place in the stack
	Xattrs      Space = 'x' // inode
)

// Key joins numbers into a key that sorts as they do.
func (s Space) Key(numbers ...uint64) []byte {
	key := make([]byte, 1, 1+8*len(numbers))
	key[0] = byte(s)
	for _, n := range numbers {
		key = binary.BigEndian.AppendUint64(key, n)
	}
	return key
}

// Number returns the nth number of a key, counting from zero.
func Number(key []byte, n int) uint64 {
	return binary.BigEndian.Uint64(key[1+8*n:])
}

// Load reads a record, and reports whether it exists.
func Load(tx Txn, key []byte, record Record) bool {
	value := tx.Get(key)
	return value != nil && Decode(tx, key, value, record)
}

// Decode parses a value that Store wrote.
func Decode(tx Txn, key, value []byte, record Record) bool {
	if len(value) == 0 || value[0] != recordVersion {
		tx.Fail(fmt.Errorf("record %x has an unknown format", key))
		return false
	}
	record.Reset()
	if err := record.UnmarshalVT(value[1:]); err != nil {
		tx.Fail(fmt.Errorf("record %x: %w", key, err))
		return false
	}
	return true
}

// Store writes a record.
func Store(tx Txn, key []byte, record Record) {
	if value := Encode(tx, key, record); value != nil {
		tx.Set(key, value)
	}
}

// Encode returns the value that Store writes.
func Encode(tx Txn, key []byte, record Record) []byte {
	value, err := pb.Append(append(make([]byte, 0, 1+record.SizeVT()), recordVersion), record)
	if err != nil {
		tx.Fail(fmt.Errorf("record %x: %w", key, err))
		return nil
	}
	return value
}

const recordVersion = 1
