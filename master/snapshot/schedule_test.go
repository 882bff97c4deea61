package snapshot

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/proto/pb"
)

func TestEachPeriodIsDueOnce(t *testing.T) {
	const day = 24 * time.Hour
	monday := time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC)
	weekly := &pb.SnapshotSchedule{PeriodNanos: int64(7 * day)}
	made := []*pb.Snapshot{{Created: monday.Add(3 * day).UnixNano()}}
	require.True(t, due(weekly, nil, monday))
	require.False(t, due(weekly, made, monday.Add(7*day-time.Second)))
	require.True(t, due(weekly, made, monday.Add(7*day)))
	require.True(t, due(weekly, made, monday.Add(-time.Second)), "the clock was set back")
}
