package placement

import (
	"net/netip"
	"slices"
)

// Spread counts the hosts and racks of some nodes, as far as more make a block
// safer. Because of that bound, a growing cluster's spread soon stops changing.
type Spread struct {
	Hosts, Racks int
}

const (
	enoughHosts = 3
	enoughRacks = 2
)

// SpreadOf measures nodes.
func SpreadOf(nodes []Node) Spread {
	hosts, racks := make([]netip.Addr, 0, enoughHosts), make([]string, 0, enoughRacks)
	for _, n := range nodes {
		if len(hosts) < enoughHosts && !slices.Contains(hosts, n.Host) {
			hosts = append(hosts, n.Host)
		}
		if len(racks) < enoughRacks && !slices.Contains(racks, n.Rack) {
			racks = append(racks, n.Rack)
		}
	}
	return Spread{Hosts: len(hosts), Racks: len(racks)}
}

// Wider reports whether s is safer than other. Hosts count first.
func (s Spread) Wider(other Spread) bool {
	return s.Hosts > other.Hosts || s.Hosts == other.Hosts && s.Racks > other.Racks
}

// For is the spread that so many copies should have in a cluster of spread s.
func (s Spread) For(copies int) Spread {
	return Spread{Hosts: min(s.Hosts, copies), Racks: min(s.Racks, copies)}
}

// Suffices reports whether a block may be written to just these nodes of a
// cluster of spread s: two copies, on two hosts where there are two.
func (s Spread) Suffices(nodes []Node, replication int) bool {
	least := min(replication, 2)
	return len(nodes) >= least && SpreadOf(nodes).Hosts >= s.For(least).Hosts
}
