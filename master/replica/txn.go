package replica

import (
	"errors"
	"fmt"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/replica/store"
	"github.com/dfs/dfs/master/replica/writeset"
)

var errTxnEnded = errors.New("the transaction has ended")

// Txn is a transaction, within the limits of package writeset. The caller must
// end one, with Commit or Discard, before it begins the next.
type Txn struct {
	reign *Reign
	err   error
	ended bool
}

var _ kv.Txn = (*Txn)(nil)

// Begin starts a transaction, which sees all that was committed before it.
func (g *Reign) Begin() *Txn { return &Txn{reign: g} }

// Get implements kv.Txn.
func (t *Txn) Get(key []byte) []byte {
	if !t.allows(key) {
		return nil
	}
	value, err := t.reign.overlay.Get(key)
	t.Fail(err)
	return value
}

// Scan implements kv.Txn.
func (t *Txn) Scan(prefix, from []byte, visit func(key, value []byte) bool) {
	if !t.ended {
		t.Fail(t.reign.overlay.Scan(prefix, from, visit))
	}
}

// Set implements kv.Txn.
func (t *Txn) Set(key, value []byte) {
	if len(value) == 0 || len(value) > writeset.MaxValueSize {
		t.Fail(fmt.Errorf("the value of key %x has %d bytes, and must have 1 to %d", key, len(value), writeset.MaxValueSize))
	} else if t.allows(key) {
		t.reign.overlay.Set(key, value)
	}
}

// Delete implements kv.Txn.
func (t *Txn) Delete(key []byte) {
	if t.allows(key) {
		t.reign.overlay.Set(key, nil)
	}
}

// allows keeps out of the log the keys that every member's store would refuse.
func (t *Txn) allows(key []byte) bool {
	if store.Reserved(key) || len(key) > writeset.MaxKeySize {
		t.Fail(fmt.Errorf("key %.32x of %d bytes is reserved or too long", key, len(key)))
		return false
	}
	return !t.ended
}

// Fail implements kv.Txn. The first error counts.
func (t *Txn) Fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

// Commit shows the writes to later transactions and queues them for the log,
// without any I/O. An answer that depends on the transaction must wait until
// the index is held. Without writes, that is the index of the newest entry.
func (t *Txn) Commit() (index uint64, err error) {
	g := t.reign
	var writes writeset.Set
	if !t.ended && t.err == nil && g.err() == nil {
		writes, t.err = g.overlay.Writes()
	}
	if writes == nil {
		return t.Discard()
	}
	t.ended = true
	index = g.enqueue(&raftpb.Entry{Data: writes})
	g.overlay.Commit(index)
	g.overlay.Evict(g.applied.get())
	return index, nil
}

// Discard drops the writes. Its results are those of a Commit without writes.
func (t *Txn) Discard() (index uint64, err error) {
	if t.ended {
		return 0, errTxnEnded
	}
	t.ended = true
	g := t.reign
	g.overlay.Rollback()
	g.overlay.Evict(g.applied.get())
	if err := g.err(); err != nil {
		return 0, err
	}
	return g.newest.Load(), t.err
}
