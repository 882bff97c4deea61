// Package nodes is the leader's table of chunkds, and the rules for joining it.
// It does no I/O.
package nodes

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/dfs/dfs/master/blocks/placement"
	"github.com/dfs/dfs/proto/pb"
)

// minFree is the space below which a node gets no new blocks.
const minFree = 2 << 20

// Node is a chunkd at one moment.
type Node struct {
	placement.Node
	// Record is shared, and must not be changed.
	Record *pb.NodeRecord
	// Loopback says that only its own host can reach its address.
	Loopback bool
	// Connected says that it attends this leader. A node that a new leader has
	// yet to hear from is neither connected nor silent.
	Connected, Silent bool
	FailedDisks       uint32
	Traffic           *pb.Traffic
	// Unknown is from its last full report. So is Replicas, until a heartbeat follows.
	Replicas, Unknown uint64
	// Reported says that this leader has had a full report.
	Reported bool

	heard time.Duration
}

// Lost reports whether the node's copies no longer count.
func (n Node) Lost() bool { return n.Record.GetDead() || n.Record.GetRemoved() }

// Live reports whether the node can be expected to answer.
func (n Node) Live() bool { return !n.Silent && !n.Lost() }

// Leaving reports whether the node's copies are to go elsewhere.
func (n Node) Leaving() bool {
	return n.Record.GetMode() == pb.NodeMode_DRAINING || n.Record.GetRemoved()
}

// InService reports whether the operator lets the node have new blocks.
func (n Node) InService() bool {
	return n.Record.GetMode() == pb.NodeMode_IN_SERVICE && !n.Record.GetRemoved()
}

// Full reports whether the node is known to have no room.
func (n Node) Full() bool { return n.Connected && n.Free < minFree }

// Location is where clients find the node.
func (n Node) Location() *pb.Location {
	return &pb.Location{Node: n.ID, Address: n.Record.GetAddress()}
}

// Config sets up a Table.
type Config struct {
	SilentAfter, DeadAfter time.Duration
	Local
}

// Table is safe for concurrent use. It has a clock of its own, which moves only
// by Advance: the time for which a master was paused counts against nobody.
type Table struct {
	Config

	mu     sync.RWMutex
	now    time.Duration
	nodes  map[uint64]*Node
	racks  map[netip.Addr]string
	spread placement.Spread
}

// NewTable returns a table of the stored nodes, which are taken to be as live as
// they were.
func NewTable(records map[uint64]*pb.NodeRecord, config Config) *Table {
	t := &Table{Config: config, nodes: map[uint64]*Node{}, racks: map[netip.Addr]string{}}
	for id, record := range records {
		t.put(id, record)
	}
	t.measure()
	return t
}

// Put adds a node or replaces its record.
func (t *Table) Put(id uint64, record *pb.NodeRecord) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.put(id, record)
	t.measure()
}

func (t *Table) put(id uint64, record *pb.NodeRecord) {
	n := t.nodes[id]
	if n == nil {
		n = &Node{Node: placement.Node{ID: id}, heard: t.now}
		n.setStats(record.GetStats())
		t.nodes[id] = n
	}
	delete(t.racks, n.Host)
	n.Record, n.Rack = record, record.GetRack()
	host, _ := netip.ParseAddr(record.GetHost()) // It came from Resolve.
	n.Host = t.Host(host)
	n.Loopback = IsLoopback(record.GetAddress())
}

func (t *Table) measure() {
	staying := make([]placement.Node, 0, len(t.nodes))
	for _, n := range t.nodes {
		if !n.Leaving() {
			staying = append(staying, n.Node)
			t.racks[n.Host] = n.Rack
		}
	}
	t.spread = placement.SpreadOf(staying)
}

func (n *Node) setStats(s *pb.NodeStats) {
	n.Total, n.Free, n.Load, n.FailedDisks = s.GetTotal(), s.GetFree(), s.GetLoad(), s.GetFailedDisks()
	n.Traffic = s.GetTraffic()
}

func (t *Table) change(id uint64, change func(*Node)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := t.nodes[id]; n != nil {
		change(n)
	}
}

// Heard notes a heartbeat.
func (t *Table) Heard(id uint64, stats *pb.NodeStats) {
	t.change(id, func(n *Node) {
		n.heard, n.Connected, n.Silent = t.now, true, false
		n.setStats(stats)
		if n.Reported && stats != nil && stats.Replicas != nil {
			n.Replicas = stats.GetReplicas()
		}
	})
}

// Excuse restarts a node's silence, because it is the master that is not listening.
func (t *Table) Excuse(id uint64) {
	t.change(id, func(n *Node) { n.heard = t.now })
}

// Disconnected makes a node silent at once.
func (t *Table) Disconnected(id uint64) {
	t.change(id, func(n *Node) { n.Connected, n.Silent = false, true })
}

// Reported notes the counts of a full report.
func (t *Table) Reported(id, replicas, unknown uint64) {
	t.change(id, func(n *Node) { n.Replicas, n.Unknown, n.Reported = replicas, unknown, true })
}

// Advance moves the clock. It returns the nodes that have just fallen silent,
// and those that should now be recorded as dead.
func (t *Table) Advance(d time.Duration) (silent, dead []uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.now += d
	for id, n := range t.nodes {
		quiet := t.now - n.heard
		if quiet > t.SilentAfter && !n.Silent {
			n.Silent = true
			silent = append(silent, id)
		}
		if quiet > t.DeadAfter && !n.Lost() && n.Record.GetMode() != pb.NodeMode_MAINTENANCE {
			dead = append(dead, id)
		}
	}
	return silent, dead
}

// Get returns a node. One that is not in the table is silent and has no record.
func (t *Table) Get(id uint64) Node {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if n := t.nodes[id]; n != nil {
		return *n
	}
	return Node{Node: placement.Node{ID: id}, Silent: true}
}

// All returns the nodes that are not removed, in order of id.
func (t *Table) All() []Node {
	t.mu.RLock()
	defer t.mu.RUnlock()
	order := make([]*Node, 0, len(t.nodes))
	for _, n := range t.nodes {
		if !n.Record.GetRemoved() {
			order = append(order, n)
		}
	}
	slices.SortFunc(order, func(a, b *Node) int { return cmp.Compare(a.ID, b.ID) })
	all := make([]Node, len(order))
	for i, n := range order {
		all[i] = *n
	}
	return all
}

// Find returns the nodes that a name stands for: an id in hexadecimal, or the
// address of any that are not removed.
func (t *Table) Find(name string) []Node {
	if id, err := strconv.ParseUint(name, 16, 64); err == nil && t.Get(id).Record != nil {
		return []Node{t.Get(id)}
	}
	return slices.DeleteFunc(t.All(), func(n Node) bool { return n.Record.GetAddress() != name })
}

// Spread is that of the nodes that are not leaving, dead ones included.
func (t *Table) Spread() placement.Spread {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.spread
}

// Rack returns the rack of a host that has a chunkd.
func (t *Table) Rack(host netip.Addr) (rack string, known bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	rack, known = t.racks[host]
	return rack, known
}
