package monitor

import (
	"github.com/dfs/dfs/chunkd"
	"github.com/dfs/dfs/internal/meter"
)

// Chunkd reports on a chunkd.
func Chunkd(server *chunkd.Server) Daemon {
	return Daemon{Serving: server.Serving, measure: func(g gatherer) {
		s, count := server.Stats()
		if s == nil {
			return
		}
		g.gauge("chunkd_capacity_bytes", "The size of the healthy disks.", s.Total)
		g.gauge("chunkd_free_bytes", "Free space, without the reserve.", s.Free)
		g.gauge("chunkd_replicas", "Replicas stored.", s.GetReplicas())
		g.gauge("chunkd_failed_disks", "Disks that are out of use.", uint64(s.FailedDisks))
		g.gauge("chunkd_transfers", "Pipelines, reads and copies in progress.", uint64(s.Load))
		g.counter("chunkd_reads", "Read requests.", count.Reads.Load())
		g.counter("chunkd_packets", "Packets received down pipelines.", count.Packets.Load())
		const readHelp = "Bytes served to readers on this host (local) and on others (remote)."
		g.with("reader", "local").counter("chunkd_read_bytes", readHelp, count.LocalBytes.Load())
		g.with("reader", "remote").counter("chunkd_read_bytes", readHelp, count.RemoteBytes.Load())
		g.counter("chunkd_written_bytes", "Bytes received down pipelines.", count.WrittenBytes.Load())
		g.counter("chunkd_copied_bytes", "Bytes fetched for repair, balancing and compaction.", count.CopiedBytes.Load())
		g.histogram("chunkd_sync", "Waits for a disk, for one sync in four.", meter.SumOf(s.Traffic.GetSyncs()))
	}}
}
