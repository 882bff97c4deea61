// Package overlay lays the leader's newest writes over a store that lags behind
// the log. It also caches recent reads and writes.
//
// Transactions run one at a time, so they write in place and keep an undo list,
// and nothing here takes a lock.
package overlay

import (
	"bytes"
	"fmt"
	"math"
	"strings"

	"github.com/tidwall/btree"

	"github.com/dfs/dfs/master/replica/writeset"
)

// Base is the store underneath. It may change at any time, but only by taking
// in write sets that were committed here.
type Base interface {
	Get(key []byte) ([]byte, error)
	Scan(prefix, from []byte, visit func(key, value []byte) bool) error
}

// uncommitted is the index of what the open transaction wrote.
const uncommitted = math.MaxUint64

type item struct {
	key   string
	value []byte // nil if the key is missing
	index uint64 // of the entry that wrote it; zero if it was only read
	used  bool   // since eviction last passed it
	next  *item  // in the eviction queue
}

func (it *item) weight() int { return writeset.Weight(1, len(it.key)+len(it.value)) }

type undo struct {
	item  *item
	value []byte
	index uint64
}

// Overlay is not safe for concurrent use.
type Overlay struct {
	base   Base
	budget int

	items   map[string]*item
	written btree.Map[string, *item] // the items with an index, for scans
	undos   []undo

	oldest, newest *item
	weight         int
	added          int // items since the last eviction
}

// New returns an overlay that caches about budget bytes. Writes that the base
// lacks are kept even beyond that.
func New(base Base, budget int) *Overlay {
	return &Overlay{base: base, budget: budget, items: map[string]*item{}}
}

// Get returns the value of a key, or nil.
func (o *Overlay) Get(key []byte) ([]byte, error) {
	if it := o.items[string(key)]; it != nil {
		it.used = true
		return it.value, nil
	}
	value, err := o.base.Get(key)
	// One huge transaction must not fill memory with what it reads.
	if err == nil && o.weight < 2*o.budget {
		o.add(key, value)
	}
	return value, err
}

func (o *Overlay) add(key, value []byte) *item {
	it := &item{key: string(key), value: value}
	o.items[it.key] = it
	o.weight += it.weight()
	o.added++
	o.enqueue(it)
	return it
}

// Set writes a key in the open transaction. A nil value deletes it.
func (o *Overlay) Set(key, value []byte) {
	it := o.items[string(key)]
	switch {
	case it == nil:
		it = o.add(key, nil)
		o.undos = append(o.undos, undo{item: it, index: uncommitted})
		o.written.Set(it.key, it)
	case it.index == 0:
		o.written.Set(it.key, it)
		fallthrough
	case it.index != uncommitted:
		o.undos = append(o.undos, undo{it, it.value, it.index})
	}
	o.replace(it, value, uncommitted)
}

func (o *Overlay) replace(it *item, value []byte, index uint64) {
	o.weight += len(value) - len(it.value)
	it.value, it.index = value, index
}

// Scan visits, in order, the keys that have the prefix and are not below from,
// until visit returns false. The visit may call Get.
func (o *Overlay) Scan(prefix, from []byte, visit func(key, value []byte) bool) error {
	if bytes.Compare(from, prefix) < 0 {
		from = prefix
	}
	above := cursor{iter: o.written.Iter(), prefix: string(prefix), visit: visit}
	above.settle(above.iter.Seek(string(from)))
	more := true
	err := o.base.Scan(prefix, from, func(key, value []byte) bool {
		for more && above.item != nil && above.item.key < string(key) {
			more = above.emit()
		}
		switch {
		case !more:
		case above.item != nil && above.item.key == string(key):
			more = above.emit()
		default:
			more = visit(key, value)
		}
		return more
	})
	for err == nil && more && above.item != nil {
		more = above.emit()
	}
	return err
}

// A cursor walks the written items that have a prefix.
type cursor struct {
	iter   btree.MapIter[string, *item]
	prefix string
	visit  func(key, value []byte) bool
	item   *item // nil at the end
	key    []byte
}

func (c *cursor) settle(valid bool) {
	c.item = nil
	if valid && strings.HasPrefix(c.iter.Key(), c.prefix) {
		c.item = c.iter.Value()
	}
}

// emit visits the item unless it is deleted, and moves on.
func (c *cursor) emit() bool {
	it := c.item
	c.settle(c.iter.Next())
	if it.value == nil {
		return true
	}
	c.key = append(c.key[:0], it.key...)
	return c.visit(c.key, it.value)
}

// Writes encodes what the open transaction wrote. It returns nil for nothing.
func (o *Overlay) Writes() (writeset.Set, error) {
	if len(o.undos) == 0 {
		return nil, nil
	}
	size := 0
	for _, u := range o.undos {
		size += len(u.item.key) + len(u.item.value)
	}
	if len(o.undos) > writeset.MaxKeys || size > writeset.MaxBytes {
		return nil, fmt.Errorf("a transaction of %d keys and %d bytes is over the limit of %d keys and %d bytes",
			len(o.undos), size, writeset.MaxKeys, writeset.MaxBytes)
	}
	set := writeset.New(len(o.undos), size)
	for _, u := range o.undos {
		set = set.Add([]byte(u.item.key), u.item.value)
	}
	return set, nil
}

// Commit ends the open transaction, whose writes are now the entry at index.
func (o *Overlay) Commit(index uint64) {
	for _, u := range o.undos {
		u.item.index = index
	}
	o.end()
}

// Rollback ends the open transaction and drops its writes.
func (o *Overlay) Rollback() {
	for _, u := range o.undos {
		switch u.index {
		case uncommitted: // only the base knows the old value
			o.forget(u.item)
			continue
		case 0:
			o.written.Delete(u.item.key)
		}
		o.replace(u.item, u.value, u.index)
	}
	o.end()
}

func (o *Overlay) end() {
	clear(o.undos)
	o.undos = o.undos[:0]
}

// forget drops an item. Its husk may wait in the queue, and weighs until it leaves.
func (o *Overlay) forget(it *item) {
	if it.index != 0 {
		o.written.Delete(it.key)
	}
	delete(o.items, it.key)
	o.replace(it, nil, 0)
}

// Evict makes room between transactions, given that the base has the entries up
// to applied. Its work is in proportion to what was added since the last call.
func (o *Overlay) Evict(applied uint64) {
	for steps := 4 * (o.added + 1); steps > 0 && o.weight > o.budget; steps-- {
		it := o.dequeue()
		if it.used || it.index > applied {
			it.used = false
			o.enqueue(it)
			continue
		}
		if o.items[it.key] == it {
			o.forget(it)
		}
		o.weight -= it.weight()
	}
	o.added = 0
}

func (o *Overlay) enqueue(it *item) {
	if o.oldest == nil {
		o.oldest = it
	} else {
		o.newest.next = it
	}
	o.newest = it
}

func (o *Overlay) dequeue() *item {
	it := o.oldest
	o.oldest, it.next = it.next, nil
	return it
}
