package monitor

import (
	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/internal/meter"
)

// Client reports on a mount.
func Client(fs *vfs.FS) Daemon {
	return Daemon{Serving: fs.Serving, measure: func(g gatherer) {
		s, traffic := fs.Stats(), fs.Traffic()
		g.counter("client_master_calls", "Requests to the master.", s.MasterCalls)
		g.counter("client_reconnects", "Times that the master was lost.", s.Reconnects)
		g.counter("client_recalls", "Leases that the master asked back.", s.Recalls)
		g.counter("client_packets", "Packets sent down pipelines.", s.PacketsSent)
		g.counter("client_written_bytes", "Bytes sent down pipelines.", s.BytesWritten)
		g.counter("client_pipeline_failures", "Pipelines that broke.", s.Recoveries)
		g.counter("client_reads", "Read requests to chunkds.", s.ReadRequests)
		g.counter("client_local_reads", "Read requests that a chunkd on this host answered.", s.LocalReads)
		g.counter("client_read_bytes", "Bytes read from chunkds.", s.BytesRead)
		g.counter("client_short_circuit_bytes", "The part of them read straight from the files of a chunkd on this host.", s.ShortCircuitBytes)
		g.counter("client_failovers", "Reads that went on at another replica.", s.Failovers)
		g.counter("client_hedges", "Slow reads that were also asked of another replica.", s.Hedges)
		g.counter("client_checksum_errors", "Reads that failed a checksum.", s.ChecksumErrors)
		g.histogram("client_call", "Waits for the master, except for locks.", meter.SumOf(traffic.Calls))
		g.histogram("client_read", "Waits for a chunkd, for one read request in four.", meter.SumOf(traffic.Reads))
	}}
}
