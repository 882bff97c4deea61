package timeline

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/proto/pb"
)

func TestRates(t *testing.T) {
	now := time.Unix(1000, 0)
	activity := Begin(now)
	for _, step := range []struct {
		why   string
		age   time.Duration
		bytes uint64
		want  float64
	}{
		{"an old node's past is not put in one sample", time.Hour, 1 << 40, 0},
		{"a late heartbeat is timed by its sender", time.Hour + time.Second, 1<<40 + 100, 100},
		{"a silent node does nothing", time.Hour + time.Second, 1<<40 + 100, 0},
		{"a restarted node counts from zero", time.Second, 30, 30},
	} {
		now = now.Add(Period)
		var sample *pb.Sample
		activity, sample = activity.Next(Reading{Time: now, Nodes: map[uint64]*pb.Traffic{
			1: {AgeNanos: int64(step.age), ReadBytes: step.bytes}, 2: nil,
		}})
		require.Equal(t, step.want, activity.Nodes[1].ReadBytes, step.why)
		require.Equal(t, step.want, sample.Chunkds.ReadBytes, step.why)
	}
}

func TestLatenciesOutliveTheirClient(t *testing.T) {
	now := time.Unix(1000, 0)
	client := &pb.Traffic{AgeNanos: 1e9, Calls: &pb.Latency{Counts: []uint64{0, 10}}}
	activity, sample := Begin(now).Next(Reading{Time: now.Add(Period), Calls: 10, Clients: map[uint64]*pb.Traffic{7: client}})
	require.InDelta(t, 24e-6, sample.CallLatency.Median, 1e-9)
	require.Nil(t, sample.ReadLatency)
	require.EqualValues(t, 5, sample.Calls)

	activity, sample = activity.Next(Reading{Time: now.Add(2 * Period), Calls: 10})
	require.Nil(t, sample.CallLatency)
	require.EqualValues(t, 10, activity.Calls.Count())
	require.Empty(t, activity.Clients)
}

func TestLogIsBoundedAndOrdered(t *testing.T) {
	var log Log
	for i := range int64(3 * capacity) {
		log.Add(&pb.Sample{Millis: i + 1})
	}
	require.Len(t, log.After(0), capacity)
	require.Len(t, log.After(log.Newest()-2), 2)

	setBack := log.Newest() - 9
	log.Add(&pb.Sample{Millis: setBack})
	require.Equal(t, setBack, log.Newest())
	require.Len(t, log.After(0), capacity-9)
}

func TestRepairProgress(t *testing.T) {
	var log Log
	for second, backlog := range []uint64{900, 0, 40, 100, 90, 80} {
		log.Add(&pb.Sample{Millis: int64(second+1) * 1000, Backlog: backlog})
	}
	repair := log.Repair(70, time.Unix(7, 0))
	require.EqualValues(t, 100, repair.Peak)
	require.EqualValues(t, 7*time.Second, repair.LeftNanos)
	require.Zero(t, log.Repair(100, time.Unix(7, 0)).LeftNanos)
	require.Zero(t, log.Repair(0, time.Unix(7, 0)).Peak)
}
