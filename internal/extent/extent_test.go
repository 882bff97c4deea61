package extent

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMapAgreesWithAByteArray(t *testing.T) {
	type source struct{ block, offset uint64 }
	const size = 64
	random := rand.New(rand.NewPCG(1, 2))
	var m Map
	var want [size]source
	for range 5000 {
		start := random.Uint64N(size)
		e := Extent{start, random.Uint64N(size - start + 1), random.Uint64N(3), start + random.Uint64N(2)}
		if e.Block == 0 {
			m.Clear(e.Offset, e.End())
			clear(want[e.Offset:e.End()])
		} else {
			m.Put(e)
			for i := range e.Length {
				want[e.Offset+i] = source{e.Block, e.BlockOffset + i}
			}
		}

		var got [size]source
		var before Extent
		for e := range m.All() {
			require.False(t, e.continues(before), "%v and %v are not merged", before, e)
			for i := range e.Length {
				got[e.Offset+i] = source{e.Block, e.BlockOffset + i}
			}
			before = e
		}
		require.Equal(t, want, got)
	}
}
