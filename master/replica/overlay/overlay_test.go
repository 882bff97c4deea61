package overlay

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/dfs/dfs/master/kv/kvtest"
	"github.com/dfs/dfs/master/replica/writeset"
)

type memoryBase struct {
	keys kvtest.Memory
	gets int
	err  error
}

func (b *memoryBase) Get(key []byte) ([]byte, error) {
	b.gets++
	return b.keys.Get(key), b.err
}

func (b *memoryBase) Scan(prefix, from []byte, visit func(key, value []byte) bool) error {
	b.keys.Scan(prefix, from, visit)
	return b.err
}

func write(m *kvtest.Memory, key, value []byte) {
	if len(value) == 0 {
		m.Delete(key)
	} else {
		m.Set(key, value)
	}
}

func TestOverlayOnALaggingBaseActsLikeAMap(t *testing.T) {
	keys := rapid.SliceOfN(rapid.ByteRange('a', 'c'), 1, 3)
	bounds := rapid.SliceOfN(rapid.ByteRange('a', 'c'), 0, 2)
	rapid.Check(t, func(t *rapid.T) {
		base, committed, model := &memoryBase{}, &kvtest.Memory{}, &kvtest.Memory{}
		o := New(base, rapid.IntRange(0, 3000).Draw(t, "budget"))
		var log []writeset.Set
		applied := 0
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				for _, key := range rapid.SliceOfN(keys, 1, 5).Draw(t, "keys") {
					value := rapid.SampledFrom([][]byte{nil, []byte("1"), []byte("22"), []byte("333")}).Draw(t, "value")
					o.Set(key, value)
					write(model, key, value)
				}
			},
			"get": func(t *rapid.T) {
				key := keys.Draw(t, "key")
				value, err := o.Get(key)
				require.NoError(t, err)
				require.Equal(t, model.Get(key), value)
			},
			"scan": func(t *rapid.T) {
				prefix, from, limit := bounds.Draw(t, "prefix"), bounds.Draw(t, "from"), rapid.IntRange(1, 40).Draw(t, "limit")
				var got, want []string
				require.NoError(t, o.Scan(prefix, from, func(key, value []byte) bool {
					again, err := o.Get(key)
					got = append(got, string(key)+string(value))
					return err == nil && bytes.Equal(again, value) && len(got) < limit
				}))
				model.Scan(prefix, from, func(key, value []byte) bool {
					want = append(want, string(key)+string(value))
					return len(want) < limit
				})
				require.Equal(t, want, got)
			},
			"commit": func(t *rapid.T) {
				set, err := o.Writes()
				require.NoError(t, err)
				log, committed = append(log, set), model.Copy()
				o.Commit(uint64(len(log)))
				o.Evict(uint64(applied))
			},
			"rollback": func(*rapid.T) {
				model = committed.Copy()
				o.Rollback()
				o.Evict(uint64(applied))
			},
			"apply": func(t *rapid.T) {
				for upTo := rapid.IntRange(applied, len(log)).Draw(t, "upTo"); applied < upTo; applied++ {
					require.NoError(t, log[applied].Each(func(key, value []byte) error {
						write(&base.keys, key, value)
						return nil
					}))
				}
			},
		})
	})
}

func TestMemoryLevelsOffAndHotKeysStay(t *testing.T) {
	const budget = 20_000
	base := &memoryBase{}
	o := New(base, budget)
	for i := range uint64(10_000) {
		_, err := o.Get([]byte("hot"))
		require.NoError(t, err)
		o.Set(fmt.Append(nil, "cold", i), []byte("value"))
		if i%3 == 0 {
			o.Rollback()
		} else {
			o.Commit(i + 1)
		}
		o.Evict(max(i, 10) - 10)
		require.LessOrEqual(t, o.weight, 2*budget)
	}
	require.LessOrEqual(t, writeset.Weight(len(o.items), 0), budget)
	require.Equal(t, len(o.items)-1, o.written.Len())
	require.Equal(t, 1, base.gets)
}

func TestFailedReadsAreNotCached(t *testing.T) {
	base := &memoryBase{err: errors.New("rot")}
	o := New(base, 1000)
	for range 2 {
		_, err := o.Get([]byte("a"))
		require.ErrorIs(t, err, base.err)
	}
	require.ErrorIs(t, o.Scan(nil, nil, nil), base.err)
}
