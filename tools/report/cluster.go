// Package report describes a cluster for the dfs command and the web console alike.
// Its types are the output of --json, so scripts depend on their names.
package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/dfs/dfs/proto/pb"
)

// Cluster is the state of a cluster at one moment.
type Cluster struct {
	Health                Severity  `json:"health"`
	Findings              []Finding `json:"findings"`
	Leader                string    `json:"leader"`
	Masters               []string  `json:"masters"`
	Members               []Member  `json:"members"`
	LiveChunkds           uint32    `json:"live_chunkds"`
	DeadChunkds           uint32    `json:"dead_chunkds"`
	Blocks                uint64    `json:"blocks"`
	UnderReplicatedBlocks uint64    `json:"under_replicated_blocks"`
	MissingBlocks         uint64    `json:"missing_blocks"`
	// RepairPeak is the most blocks that have lacked copies since none did.
	RepairPeak        uint64   `json:"repair_peak"`
	RepairSecondsLeft float64  `json:"repair_seconds_left,omitempty"`
	TotalBytes        uint64   `json:"total_bytes"`
	FreeBytes         uint64   `json:"free_bytes"`
	Nodes             Nodes    `json:"nodes"`
	Clients           []Client `json:"clients"`
}

// Member is a master. Its state is leader, follower, joining or unreachable.
type Member struct {
	Address string `json:"address"`
	State   string `json:"state"`
	Lag     uint64 `json:"lag_entries"`
}

// Rates are per second.
type Rates struct {
	ReadBytes    float64 `json:"read_bytes"`
	WrittenBytes float64 `json:"written_bytes"`
	Requests     float64 `json:"requests"`
	CopiedBytes  float64 `json:"copied_bytes"`
}

// NewCluster describes and judges a cluster.
func NewCluster(o *pb.Overview) Cluster {
	s, findings := o.GetStatus(), Advise(o)
	c := Cluster{
		Health: Worst(findings), Findings: findings, Leader: s.GetLeader(), Masters: append([]string{}, s.GetMasters()...),
		LiveChunkds: s.GetLiveChunkds(), DeadChunkds: s.GetDeadChunkds(),
		Blocks: s.GetBlocks(), UnderReplicatedBlocks: s.GetUnderReplicatedBlocks(), MissingBlocks: s.GetMissingBlocks(),
		RepairPeak: o.GetRepair().GetPeak(), RepairSecondsLeft: time.Duration(o.GetRepair().GetLeftNanos()).Seconds(),
		TotalBytes: s.GetTotalBytes(), FreeBytes: s.GetFreeBytes(),
		Nodes: NewNodes(s.GetNodes(), o.GetNodeRates()), Clients: NewClients(o.GetClients()),
	}
	for _, m := range o.GetMasters() {
		c.Members = append(c.Members, Member{Address: m.Address, State: memberState(m, c.Leader), Lag: m.Lag})
	}
	return c
}

func memberState(m *pb.MasterStatus, leader string) string {
	switch {
	case m.Address == leader:
		return "leader"
	case !m.Reachable:
		return "unreachable"
	case m.Learner:
		return "joining"
	}
	return "follower"
}

func newRates(r *pb.Rates) Rates {
	return Rates{ReadBytes: r.GetReadBytes(), WrittenBytes: r.GetWrittenBytes(), Requests: r.GetRequests(), CopiedBytes: r.GetCopiedBytes()}
}

// ID writes the id of a chunkd or a client.
func ID(id uint64) string { return fmt.Sprintf("%016x", id) }

func lower(s fmt.Stringer) string { return strings.ToLower(s.String()) }
