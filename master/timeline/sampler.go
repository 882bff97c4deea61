package timeline

import (
	"time"

	"github.com/dfs/dfs/internal/meter"
	"github.com/dfs/dfs/proto/pb"
)

// Reading is the leader's counts at one moment. The maps are by id.
type Reading struct {
	Time           time.Time
	Clients, Nodes map[uint64]*pb.Traffic
	Calls, Backlog uint64
}

// Activity is what the readings of one reign have shown. It is never changed.
type Activity struct {
	// Clients and Nodes have the latest rates, by id.
	Clients, Nodes map[uint64]*pb.Rates
	// Calls and Reads add up the latencies that clients have reported.
	Calls, Reads meter.Sum
	// ShortCircuitBytes adds up what they have read from chunkds' files by themselves.
	ShortCircuitBytes uint64

	last Reading
}

// Begin returns the activity at the start of a reign.
func Begin(now time.Time) *Activity { return &Activity{last: Reading{Time: now}} }

// Next takes in a reading, and describes the time since the one before.
func (a *Activity) Next(r Reading) (*Activity, *pb.Sample) {
	next := &Activity{
		Clients: map[uint64]*pb.Rates{}, Nodes: map[uint64]*pb.Rates{},
		Calls: a.Calls, Reads: a.Reads, ShortCircuitBytes: a.ShortCircuitBytes, last: r,
	}
	elapsed := r.Time.Sub(a.last.Time)
	sample := &pb.Sample{
		Millis: r.Time.UnixMilli(), Backlog: r.Backlog, Chunkds: new(pb.Rates),
		Calls: float64(meter.Gain(a.last.Calls, r.Calls)) / elapsed.Seconds(),
	}
	var calls, reads meter.Sum
	for id, now := range r.Clients {
		before := baseline(a.last.Clients[id], now, elapsed)
		next.Clients[id] = rates(before, now)
		calls.AddGain(before.GetCalls(), now.GetCalls())
		reads.AddGain(before.GetReads(), now.GetReads())
		next.Calls.AddGain(before.GetCalls(), now.GetCalls())
		next.Reads.AddGain(before.GetReads(), now.GetReads())
		next.ShortCircuitBytes += meter.Gain(before.GetShortCircuitBytes(), now.GetShortCircuitBytes())
		sample.Chunkds.ReadBytes += rate(before, now, (*pb.Traffic).GetShortCircuitBytes)
	}
	for id, now := range r.Nodes {
		node, sum := rates(baseline(a.last.Nodes[id], now, elapsed), now), sample.Chunkds
		next.Nodes[id] = node
		sum.ReadBytes += node.ReadBytes
		sum.WrittenBytes += node.WrittenBytes
		sum.Requests += node.Requests
		sum.CopiedBytes += node.CopiedBytes
	}
	sample.CallLatency, sample.ReadLatency = quantiles(calls), quantiles(reads)
	return next, sample
}

// baseline returns the counts to compare now with. A sender that has just started
// began at zero; of an older one that was not known, nothing can be said yet.
func baseline(before, now *pb.Traffic, elapsed time.Duration) *pb.Traffic {
	switch {
	case before != nil && before.AgeNanos <= now.GetAgeNanos():
		return before
	case now.GetAgeNanos() <= int64(2*elapsed):
		return nil
	}
	return now
}

func rates(before, now *pb.Traffic) *pb.Rates {
	return &pb.Rates{
		ReadBytes: rate(before, now, (*pb.Traffic).GetReadBytes), WrittenBytes: rate(before, now, (*pb.Traffic).GetWrittenBytes),
		Requests: rate(before, now, (*pb.Traffic).GetRequests), CopiedBytes: rate(before, now, (*pb.Traffic).GetCopiedBytes),
	}
}

// rate goes by the sender's clock, so a late heartbeat does not bend it.
func rate(before, now *pb.Traffic, count func(*pb.Traffic) uint64) float64 {
	seconds := time.Duration(now.GetAgeNanos() - before.GetAgeNanos()).Seconds()
	if seconds <= 0 {
		return 0
	}
	return float64(meter.Gain(count(before), count(now))) / seconds
}

func quantiles(s meter.Sum) *pb.Quantiles {
	if s.Count() == 0 {
		return nil
	}
	return &pb.Quantiles{Median: s.Quantile(0.5).Seconds(), P99: s.Quantile(0.99).Seconds()}
}
