package blocks

import (
	"fmt"
	"net/netip"
	"slices"
	"syscall"

	"github.com/dfs/dfs/master/blocks/nodes"
	"github.com/dfs/dfs/master/blocks/placement"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// MaxReplication is the most copies that a block can have.
const MaxReplication = 16

// Allocate makes a block that belongs to the session, and picks its pipeline,
// which is shorter than asked for if chunkds are lacking.
func (m *Manager) Allocate(tx kv.Txn, session uint64, client netip.Addr, request *pb.AllocateBlock) (*pb.Block, error) {
	replication := int(request.GetReplication())
	if replication < 1 || replication > MaxReplication {
		return nil, fmt.Errorf("replication %d is not between 1 and %d: %w", replication, MaxReplication, syscall.EINVAL)
	}
	host, all := m.table.Host(client), m.table.All()
	usable := pick(all, func(n nodes.Node) bool {
		return n.InService() && n.Live() && !n.Full() && n.ReachableFrom(host) && !slices.Contains(request.GetExcluded(), n.ID)
	})
	pipeline := placement.Choose(usable, placement.Request{Count: replication, Size: request.GetSize(), Writer: host}, m.random)
	if !m.table.Spread().Suffices(pipeline, replication) {
		return nil, m.shortage(all, client, replication)
	}
	block := &pb.Block{Id: m.newBlockID(false), Stamp: 1}
	record := &pb.BlockRecord{Stamp: block.Stamp, Replication: request.GetReplication(), Owner: session}
	for _, n := range pipeline {
		block.Replicas = append(block.Replicas, m.table.Get(n.ID).Location())
		record.Replicas = append(record.Replicas, &pb.ReplicaRecord{Node: n.ID})
	}
	m.save(tx, block.Id, record)
	return block, nil
}

// shortage says why no pipeline was found. A cause that would outlast every
// outage is an error for the writer; otherwise the writer is to wait.
func (m *Manager) shortage(all []nodes.Node, client netip.Addr, replication int) error {
	host, spread := m.table.Host(client), m.table.Spread()
	enough := func(usable func(nodes.Node) bool) bool {
		return spread.Suffices(pick(all, func(n nodes.Node) bool { return !n.Leaving() && usable(n) }), replication)
	}
	hidden := slices.IndexFunc(all, func(n nodes.Node) bool { return !n.ReachableFrom(host) })
	switch {
	case hidden >= 0 && !enough(func(n nodes.Node) bool { return n.ReachableFrom(host) }):
		return unreachable(all[hidden], client)
	case enough(func(nodes.Node) bool { return true }) && !enough(func(n nodes.Node) bool { return !n.Full() }):
		return fmt.Errorf("the chunkds are full: %w", syscall.ENOSPC)
	}
	least := min(replication, 2)
	return fmt.Errorf("a block needs %d usable chunkds on %d hosts, and %d of %d chunkds are live: %w",
		least, max(spread.For(least).Hosts, 1), len(pick(all, nodes.Node.Live)), len(all), syscall.EAGAIN)
}

func unreachable(n nodes.Node, client netip.Addr) error {
	return fmt.Errorf("a chunkd registered the loopback address %s, which the client at %s cannot reach; "+
		"restart it with --listen and --advertise set to an address that clients can reach: %w",
		n.Record.GetAddress(), client, syscall.EHOSTUNREACH)
}

func pick(all []nodes.Node, wanted func(nodes.Node) bool) []placement.Node {
	picked := make([]placement.Node, 0, len(all))
	for _, n := range all {
		if wanted(n) {
			picked = append(picked, n.Node)
		}
	}
	return picked
}
