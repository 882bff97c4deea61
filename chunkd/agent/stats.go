package agent

import (
	"github.com/dfs/dfs/internal/meter"
	"github.com/dfs/dfs/proto/pb"
)

// Stats measures the chunkd.
func (a *Agent) Stats() *pb.NodeStats {
	usage := a.Store.Usage()
	stats := &pb.NodeStats{
		Total: usage.Capacity, Free: usage.Free, Replicas: &usage.Replicas, Load: uint32(a.Transfers.Load()),
		FailedDisks: a.Registration.GetStats().GetFailedDisks(), Traffic: a.traffic(),
	}
	for _, disk := range a.Store.Disks() {
		if disk.Err != nil {
			stats.FailedDisks++
		}
	}
	return stats
}

func (a *Agent) traffic() *pb.Traffic {
	c := a.Transfers.Counters()
	return &pb.Traffic{
		AgeNanos: int64(meter.Age()), Requests: c.Reads.Load() + c.Packets.Load(), Syncs: a.Store.Syncs.Latency(),
		ReadBytes: c.LocalBytes.Load() + c.RemoteBytes.Load(), WrittenBytes: c.WrittenBytes.Load(), CopiedBytes: c.CopiedBytes.Load(),
	}
}
