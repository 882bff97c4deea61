package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/tools/term"
)

// Nodes are in order of rack and address.
type Nodes []Node

// Node is a chunkd.
type Node struct {
	ID              string `json:"id"`
	Address         string `json:"address"`
	Rack            string `json:"rack"`
	Health          string `json:"health"`
	Mode            string `json:"mode"`
	TotalBytes      uint64 `json:"total_bytes"`
	FreeBytes       uint64 `json:"free_bytes"`
	Replicas        uint64 `json:"replicas"`
	UnknownReplicas uint64 `json:"unknown_replicas"`
	Disks           uint32 `json:"disks"`
	FailedDisks     uint32 `json:"failed_disks"`
	Rates           Rates  `json:"per_second"`
}

// NewNodes describes chunkds, with their rates by id.
func NewNodes(list []*pb.NodeStatus, rates map[uint64]*pb.Rates) Nodes {
	nodes := Nodes{}
	for _, n := range list {
		mode := lower(n.Mode)
		if n.Drained {
			mode = "drained"
		}
		nodes = append(nodes, Node{
			ID: ID(n.Id), Address: n.Address, Rack: n.Rack, Health: lower(n.Health), Mode: mode,
			TotalBytes: n.TotalBytes, FreeBytes: n.FreeBytes, Replicas: n.Replicas, UnknownReplicas: n.UnknownReplicas,
			Disks: n.Disks, FailedDisks: n.FailedDisks, Rates: newRates(rates[n.Id]),
		})
	}
	slices.SortStableFunc(nodes, func(a, b Node) int { return cmp.Or(cmp.Compare(a.Rack, b.Rack), cmp.Compare(a.Address, b.Address)) })
	return nodes
}

// Print writes a table.
func (nodes Nodes) Print(out io.Writer) error {
	table := term.NewTable(out, "ID", "ADDRESS", "RACK", "HEALTH", "MODE", "DISKS", "REPLICAS", "FREE")
	for _, n := range nodes {
		disks := fmt.Sprintf("%d/%d", n.Disks-min(n.FailedDisks, n.Disks), n.Disks)
		table.Row(n.ID, n.Address, cmp.Or(n.Rack, "-"), n.Health, n.Mode, disks, fmt.Sprint(n.Replicas), term.Size(n.FreeBytes))
	}
	return table.Flush()
}
