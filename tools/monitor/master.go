package monitor

import (
	"strings"

	"github.com/dfs/dfs/internal/meter"
	"github.com/dfs/dfs/master"
	"github.com/dfs/dfs/proto/pb"
)

// Master reports on a master, and on the whole cluster while it leads.
func Master(server *master.Server) Daemon {
	return Daemon{Serving: server.Serving, measure: func(g gatherer) {
		s := server.Stats()
		g.gauge("master_leader", "Whether this master leads.", truth(s.Overview != nil))
		g.counter("master_elections", "Times that this master took the lead: its first start, and failovers.", s.Reigns)
		if s.Overview == nil {
			return
		}
		g.gauge("master_disk_full", "Whether the leader refuses growth for lack of disk.", truth(s.Overview.MasterFull))
		g.counter("master_calls", "Requests from clients.", s.Meters.Calls.Load())
		g.counter("master_recalls", "Leases asked back from clients.", s.Meters.Recalls.Load())
		g.counter("master_lapses", "Clients that lost their leases, by silence or eviction.", s.Meters.Lapses.Load())
		g.histogram("master_log_sync", "Clients' waits for the log to be durable.", meter.SumOf(s.Meters.Syncs.Latency()))
		g.histogram("cluster_call", "All clients' waits for the master, except for locks.", s.Activity.Calls)
		g.histogram("cluster_read", "All clients' waits for a chunkd, for one read request in four.", s.Activity.Reads)
		g.counter("cluster_short_circuit_bytes", "Bytes that clients read straight from the files of a chunkd on their host.", s.Activity.ShortCircuitBytes)
		measureBlocks(g, s.Overview.Status)
		measureMembers(g, s.Overview)
	}}
}

func measureBlocks(g gatherer, s *pb.ClusterStatus) {
	g.gauge("cluster_capacity_bytes", "The disks of the chunkds that are not dead.", s.TotalBytes)
	g.gauge("cluster_free_bytes", "Their free space.", s.FreeBytes)
	g.gauge("cluster_blocks", "Blocks.", s.Blocks)
	g.gauge("cluster_under_replicated_blocks", "The backlog of repair: blocks with too few copies.", s.UnderReplicatedBlocks)
	g.gauge("cluster_missing_blocks", "Blocks with no whole copy on a live chunkd.", s.MissingBlocks)
}

func measureMembers(g gatherer, o *pb.Overview) {
	var away, held, leases, waiting uint64
	for _, m := range o.Masters {
		away += truth(!m.Reachable)
	}
	nodes := map[int32]uint64{}
	for _, n := range o.Status.Nodes {
		nodes[int32(n.Health)]++
		held += truth(n.DeletionsHeld)
	}
	clients := map[int32]uint64{}
	for _, c := range o.Clients {
		clients[int32(c.State)]++
		leases, waiting = leases+c.Leases, waiting+uint64(c.Waiting)
	}
	g.gauge("cluster_masters", "Members of the group of masters.", uint64(len(o.Masters)))
	g.gauge("cluster_unreachable_masters", "Masters that the leader does not hear from.", away)
	g.gauge("cluster_held_chunkds", "Chunkds that delete nothing, because they have seen newer metadata.", held)
	g.gauge("cluster_leases", "Leases and pins that clients hold.", leases)
	g.gauge("cluster_waiting_calls", "Calls that wait for a lease or a lock.", waiting)
	for health, name := range pb.NodeStatus_Health_name {
		g.with("health", strings.ToLower(name)).gauge("cluster_chunkds", "Chunkds, by health.", nodes[health])
	}
	for state, name := range pb.ClientStatus_State_name {
		g.with("state", strings.ToLower(name)).gauge("cluster_clients", "Clients, by state.", clients[state])
	}
}
