package agent

import (
	"github.com/dfs/dfs/internal/meter"
	"github.com/dfs/dfs/proto/pb"
)

// Attending reports whether a leader has registered the chunkd and still talks to it.
func (a *Agent) Attending() bool { return a.attending.Load() }

func (a *Agent) traffic() *pb.Traffic {
	c := a.Transfers.Counters()
	return &pb.Traffic{
		AgeNanos: int64(meter.Age()), Requests: c.Reads.Load() + c.Packets.Load(), Syncs: a.Store.Syncs.Latency(),
		ReadBytes: c.LocalBytes.Load() + c.RemoteBytes.Load(), WrittenBytes: c.WrittenBytes.Load(), CopiedBytes: c.CopiedBytes.Load(),
	}
}
