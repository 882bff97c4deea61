// Package writeset encodes the keys and values that a transaction changed.
//
//	set:   version(1) count(4, little-endian) write...
//	write: uvarint(len(key)) key uvarint(len(value)) value
//
// An empty value deletes its key.
package writeset

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// The limits of one set, which let it fit one transaction of the store.
const (
	MaxKeys      = 40_000
	MaxBytes     = 4 << 20 // of keys and values together
	MaxKeySize   = 8 << 10
	MaxValueSize = 1<<20 - 1
)

const (
	version    = 1
	headerSize = 5
	// keyOverhead is about what it costs to keep track of one key in memory.
	keyOverhead = 160
)

var errMalformed = errors.New("malformed write set")

// A Set is a list of writes in its encoded form. An empty slice has no writes.
type Set []byte

// New returns an empty set with room for so many keys and bytes.
func New(keys, bytes int) Set {
	s := make(Set, headerSize, headerSize+4*keys+bytes)
	s[0] = version
	return s
}

// Add appends a write to a set from New.
func (s Set) Add(key, value []byte) Set {
	binary.LittleEndian.PutUint32(s[1:], uint32(s.Len()+1))
	s = append(binary.AppendUvarint(s, uint64(len(key))), key...)
	return append(binary.AppendUvarint(s, uint64(len(value))), value...)
}

// Len counts the writes.
func (s Set) Len() int {
	if len(s) < headerSize {
		return 0
	}
	return int(binary.LittleEndian.Uint32(s[1:]))
}

// Weight estimates the memory that the writes take until they are in the store.
func (s Set) Weight() int { return Weight(s.Len(), len(s)) }

// Weight estimates the memory that so many keys and bytes take in a map.
func Weight(keys, bytes int) int { return keys*keyOverhead + bytes }

// Each visits the writes in order. The slices point into the set.
func (s Set) Each(visit func(key, value []byte) error) error {
	if len(s) == 0 {
		return nil
	}
	if s[0] != version {
		return fmt.Errorf("a write set has format version %d, and this program reads version %d", s[0], version)
	}
	if len(s) < headerSize {
		return errMalformed
	}
	rest := []byte(s[headerSize:])
	for range s.Len() {
		key, afterKey, keyOK := cut(rest)
		value, afterValue, valueOK := cut(afterKey)
		if !keyOK || !valueOK {
			return errMalformed
		}
		if err := visit(key, value); err != nil {
			return err
		}
		rest = afterValue
	}
	if len(rest) > 0 {
		return errMalformed
	}
	return nil
}

func cut(b []byte) (field, rest []byte, ok bool) {
	size, n := binary.Uvarint(b)
	if n <= 0 || size > uint64(len(b)-n) {
		return nil, nil, false
	}
	return b[n : n+int(size)], b[n+int(size):], true
}
