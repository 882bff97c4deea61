package lease

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/proto/pb"
)

const a, b, ino = 1, 2, 100

var start = time.Unix(1000, 0)

func levelOf(level pb.Level, _ uint64) pb.Level { return level }

func TestAWriterKeepsReadLeasesAway(t *testing.T) {
	table := New(Limits{10, 10})
	_, stamp := table.Grant(a, ino, pb.Level_WRITE, true)
	require.Equal(t, pb.Level_NONE, levelOf(table.Grant(b, ino, pb.Level_NONE, true)))
	require.Equal(t, pb.Level_PIN, levelOf(table.Grant(b, ino, pb.Level_PIN, true)))
	table.Return(a, ino, stamp, pb.Level_READ)
	require.Equal(t, pb.Level_READ, levelOf(table.Grant(b, ino, pb.Level_NONE, true)))
}

func TestAReturnThatCrossesAGrantIsIgnored(t *testing.T) {
	table := New(Limits{10, 10})
	_, first := table.Grant(a, ino, pb.Level_NONE, true)
	_, second := table.Grant(a, ino, pb.Level_NONE, true)
	table.Return(a, ino, first, pb.Level_NONE)
	require.True(t, table.Held(ino))
	table.Return(a, ino, second, pb.Level_NONE)
	require.False(t, table.Held(ino))
}

func TestARecallIsSentOnceAndStopsGrants(t *testing.T) {
	table := New(Limits{10, 10})
	table.Grant(a, ino, pb.Level_NONE, true)
	recall := table.Recall(a, ino, pb.Level_PIN, start)
	require.Nil(t, table.Recall(a, ino, pb.Level_PIN, start))
	_, stamp := table.Grant(a, ino, pb.Level_PIN, true)
	require.Zero(t, stamp)
	require.True(t, table.Overdue(a, start.Add(1)))
	table.Return(a, ino, recall.Stamp, pb.Level_PIN)
	require.False(t, table.Overdue(a, start.Add(1)))
	require.Empty(t, table.Above(b, ino, pb.Level_PIN))
}

func TestReadLeasesAreBounded(t *testing.T) {
	table := New(Limits{PerSession: 3, Total: 5})
	for n := range uint64(10) {
		table.Grant(a, n, pb.Level_NONE, true)
	}
	require.Equal(t, 3, table.Len())
	for n := range uint64(10) {
		table.Grant(b, n, pb.Level_NONE, true)
	}
	require.Equal(t, 5, table.Len())
	require.Equal(t, pb.Level_PIN, levelOf(table.Grant(a, ino, pb.Level_PIN, true)), "files can still be opened")
	table.Drop(a)
	require.Equal(t, 2, table.Len())
}

func TestContentionLastsWhileADirectoryIsShared(t *testing.T) {
	c, now := Contention{}, start
	c.Recalled(a, ino, now)
	require.False(t, c.Contended(b, ino, false, now), "one change is no contest")
	c.Recalled(a, ino, now)
	for range 5 {
		now = now.Add(calm / 2)
		require.True(t, c.Contended(b, ino, false, now))
		require.True(t, c.Contended(a, ino, true, now))
	}
	require.True(t, c.Contended(a, ino, true, now.Add(calm/2)))
	require.False(t, c.Contended(a, ino, true, now.Add(calm+1)), "a lone changer gets its lease back")
	c.Expire(now.Add(2 * calm))
	require.Empty(t, c)
}

func TestAReturnThatKeepsTooMuchLeavesTheRecallDue(t *testing.T) {
	table, start := New(Limits{PerSession: 10, Total: 10}), time.Unix(100, 0)
	_, stamp := table.Grant(1, 7, pb.Level_NONE, true)
	require.NotNil(t, table.Recall(1, 7, pb.Level_PIN, start))
	table.Return(1, 7, stamp, pb.Level_READ)
	require.True(t, table.Overdue(1, start.Add(time.Second)))
	table.Return(1, 7, stamp, pb.Level_PIN)
	require.False(t, table.Overdue(1, start.Add(time.Second)))
}
