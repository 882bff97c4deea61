package monitor

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/dfs/dfs/client/vfs"
)

// ExportClient adds the counters of the process's one client to /metrics.
func ExportClient(stats func() vfs.Stats) {
	for _, counter := range []struct {
		name, help string
		value      func(vfs.Stats) uint64
	}{
		{"master_calls", "Requests to the master.", func(s vfs.Stats) uint64 { return s.MasterCalls }},
		{"packets", "Packets sent down pipelines.", func(s vfs.Stats) uint64 { return s.PacketsSent }},
		{"written_bytes", "Bytes sent down pipelines.", func(s vfs.Stats) uint64 { return s.BytesWritten }},
		{"pipeline_failures", "Pipelines that broke.", func(s vfs.Stats) uint64 { return s.Recoveries }},
		{"reads", "Read requests to chunkds.", func(s vfs.Stats) uint64 { return s.ReadRequests }},
		{"read_bytes", "Bytes read from chunkds.", func(s vfs.Stats) uint64 { return s.BytesRead }},
		{"failovers", "Reads that went on at another replica.", func(s vfs.Stats) uint64 { return s.Failovers }},
		{"checksum_errors", "Reads that failed a checksum.", func(s vfs.Stats) uint64 { return s.ChecksumErrors }},
	} {
		promauto.NewCounterFunc(
			prometheus.CounterOpts{Name: "dfs_client_" + counter.name + "_total", Help: counter.help},
			func() float64 { return float64(counter.value(stats())) })
	}
}
