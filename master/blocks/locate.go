package blocks

import (
	"fmt"
	"net/netip"
	"slices"
	"syscall"

	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/blocks/nodes"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// The drawbacks of a replica for a reader. Each outweighs all those before it.
const (
	otherHost = 1 << iota
	otherRack
	damaged
	silent
)

type source struct {
	node      nodes.Node
	drawbacks int
}

// sources returns a block's replicas, best first, for a reader on host.
func (m *Manager) sources(b *pb.BlockRecord, host netip.Addr) []source {
	rack, hasRack := m.table.Rack(host)
	sources := make([]source, len(b.Replicas))
	for i, r := range b.Replicas {
		s := source{node: m.table.Get(r.Node)}
		if s.node.Host != host {
			s.drawbacks |= otherHost
			if !hasRack || s.node.Rack != rack {
				s.drawbacks |= otherRack
			}
		}
		// Every node of an open pipeline has acknowledged what is committed.
		if r.Corrupt || r.Length < b.Committed && (r.Settled || b.Sealed) {
			s.drawbacks |= damaged
		}
		if !s.node.Live() {
			s.drawbacks |= silent
		}
		sources[i] = s
	}
	slices.SortStableFunc(sources, func(a, b source) int { return a.drawbacks - b.drawbacks })
	return sources
}

// liveSources returns the replicas that a chunkd on host can copy from.
func (m *Manager) liveSources(b *pb.BlockRecord, host netip.Addr) (live []*pb.Location) {
	for _, s := range m.sources(b, host) {
		if s.node.Live() {
			live = append(live, s.node.Location())
		}
	}
	return live
}

// Copies returns the replicas that are on live chunkds and believed to be whole.
func (m *Manager) Copies(b *pb.BlockRecord) (copies []*pb.Location) {
	for _, s := range m.sources(b, netip.Addr{}) {
		if s.drawbacks < damaged {
			copies = append(copies, s.node.Location())
		}
	}
	return copies
}

// Locate returns a block's replicas, nearest first and silent ones last. Corrupt
// and short ones are listed only while no whole one is live: they serve just the
// chunks that verify, and one bad chunk must not cost every file in the block.
func (m *Manager) Locate(tx kv.Txn, block uint64, client netip.Addr) (*pb.Block, error) {
	b := ledger.Load(tx, block)
	if b == nil {
		return nil, fmt.Errorf("block %d is deleted: %w", block, syscall.ENOENT)
	}
	host := m.table.Host(client)
	sources := m.sources(b, host)
	located := &pb.Block{Id: block, Stamp: b.Stamp, Replicas: make([]*pb.Location, 0, len(sources))}
	served := false
	for _, s := range sources {
		if s.node.ReachableFrom(host) && (!served || s.drawbacks&damaged == 0) {
			located.Replicas = append(located.Replicas, s.node.Location())
			served = served || s.drawbacks < damaged
		}
	}
	if len(located.Replicas) == 0 && len(sources) > 0 {
		return nil, unreachable(sources[0].node, client)
	}
	return located, nil
}

// ReportCorrupt marks a replica that failed a checksum. It goes only when a
// verified copy takes its place, so a false report costs nothing but that copy.
func (m *Manager) ReportCorrupt(tx kv.Txn, report *pb.ReportCorrupt) {
	b := ledger.Load(tx, report.GetBlock())
	if r := ledger.Replica(b, report.GetNode()); r != nil && !r.Corrupt {
		m.nodeLog(r.Node).WithField("block", report.GetBlock()).Warn("a reader found a corrupt replica")
		r.Corrupt = true
		m.save(tx, report.GetBlock(), b)
	}
}
