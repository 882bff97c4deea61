// Package kvtest has a store in memory, for tests of the rules that run on one.
package kvtest

import (
	"bytes"

	"github.com/tidwall/btree"
)

// Memory is a kv.Txn whose writes take effect at once. The zero value is empty.
type Memory struct {
	keys btree.Map[string, []byte]
}

// Copy returns an independent store with the same contents.
func (m *Memory) Copy() *Memory { return &Memory{keys: *m.keys.Copy()} }

// Len counts the keys.
func (m *Memory) Len() int { return m.keys.Len() }

// Get implements kv.Txn.
func (m *Memory) Get(key []byte) []byte {
	value, _ := m.keys.Get(string(key))
	return value
}

// Scan implements kv.Txn.
func (m *Memory) Scan(prefix, from []byte, visit func(key, value []byte) bool) {
	m.keys.Ascend(max(string(prefix), string(from)), func(key string, value []byte) bool {
		return bytes.HasPrefix([]byte(key), prefix) && visit([]byte(key), value)
	})
}

// Set implements kv.Txn.
func (m *Memory) Set(key, value []byte) { m.keys.Set(string(key), value) }

// Delete implements kv.Txn.
func (m *Memory) Delete(key []byte) { m.keys.Delete(string(key)) }

// Fail implements kv.Txn.
func (m *Memory) Fail(err error) { panic(err) }
