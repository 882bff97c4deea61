package meter

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/proto/pb"
)

func TestQuantilesLieInTheRightBuckets(t *testing.T) {
	var h Histogram
	for range 97 {
		h.Observe(100 * time.Microsecond)
	}
	h.Observe(-time.Second)
	for range 3 {
		h.Observe(time.Hour)
	}
	sum := SumOf(h.Latency())
	require.EqualValues(t, 100, sum.Count())
	require.InDelta(t, 96*time.Microsecond, sum.Quantile(0.5), float64(32*time.Microsecond))
	require.Greater(t, sum.Quantile(0.99), Bound(Buckets-2))
	require.Zero(t, new(Sum).Quantile(0.5))
}

func TestEveryFourthEventIsTimed(t *testing.T) {
	var h Histogram
	for range 9 {
		h.Stop(h.Start())
	}
	sum := SumOf(h.Latency())
	require.EqualValues(t, 3, sum.Count())
}

func TestGainsBearNonsense(t *testing.T) {
	var sum Sum
	sum.AddGain(&pb.Latency{Counts: []uint64{5, 1}, TotalNanos: 9}, &pb.Latency{Counts: append([]uint64{2, 4}, make([]uint64, 99)...)})
	sum.AddGain(nil, nil)
	require.Equal(t, Sum{Counts: [Buckets]uint64{0, 3}}, sum)
}
