package blocks

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/blocks/nodes"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// epochTicks is how often a chunkd whose replicas change gets a new epoch.
const epochTicks = 20

// admit checks a registration and completes its address. It returns the host.
func (m *Manager) admit(ctx context.Context, r *pb.Registration, peer netip.Addr) (host netip.Addr, err error) {
	if r == nil {
		return host, status.Error(codes.InvalidArgument, "a chunkd must start with a registration")
	}
	if r.Address, host, err = nodes.Resolve(r.Address, dialed(ctx), peer); err == nil {
		err = m.table.Admit(m.host.ClusterID(), r, host)
	}
	if err != nil {
		m.log.WithError(err).WithField("peer", peer).Warn("refused a chunkd")
		return host, status.Error(codes.PermissionDenied, err.Error())
	}
	// The next leader may be elsewhere. For a lone master loopback stays true if its address changes.
	if len(m.config.Members()) > 1 && !nodes.IsLoopback(r.Address) {
		host = m.table.Outward(host)
	}
	return host, nil
}

// receive registers a chunkd, and then takes its messages in, in order.
func (m *Manager) receive(a *attendee, stream nodeStream, peer netip.Addr) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	r := first.GetRegistration()
	if r.GetNode() == 0 || r.GetCluster() == 0 {
		return status.Error(codes.InvalidArgument, "a chunkd must register with the ids of its cluster and node")
	}
	host, err := m.admit(a.ctx, r, peer)
	if err != nil {
		return err
	}
	a.node, a.incarnation = r.Node, r.Incarnation
	if err := m.seat(a); err != nil {
		return err
	}
	defer m.unseat(a)
	if err := m.renew(a, func(record *pb.NodeRecord) { m.enrol(record, r, host) }); err != nil {
		return err
	}
	m.table.Heard(a.node, r.Stats)
	m.mender.revisit()

	var workers sync.WaitGroup
	workers.Go(func() {
		if err := m.takeReports(a); err != nil {
			a.cancel(err)
		}
	})
	workers.Go(func() { m.persist(a.ctx, func(context.Context) error { return m.deleteReplicas(a) }) })
	a.cancel(m.takeHeartbeats(a, stream))
	workers.Wait()
	return nil
}

// seat makes a the node's only stream. Another process with the same id is either
// a predecessor whose stream is about to end, or runs on a copied directory. Only
// in that case do its heartbeats go on.
func (m *Manager) seat(a *attendee) error {
	for beats := 0; ; {
		m.mu.Lock()
		rival := m.attendees[a.node]
		if rival == nil {
			m.attendees[a.node] = a
		}
		m.mu.Unlock()
		switch {
		case rival == nil:
			return nil
		case rival.incarnation == a.incarnation:
			rival.cancel(errReplaced)
		case beats > 3: // Some may have been under way.
			return status.Errorf(codes.PermissionDenied, "chunkd %016x is already running at %s, so this directory is a copy of that one's. "+
				"Give this chunkd a new --dir, or stop the other one first", a.node, m.table.Get(a.node).Record.GetAddress())
		}
		select {
		case <-a.ctx.Done():
			return a.ctx.Err()
		case <-rival.gone:
		case <-rival.heartbeat:
			beats++
		}
	}
}

func (m *Manager) unseat(a *attendee) {
	m.table.Disconnected(a.node)
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.attendees, a.node)
}

// enrol brings a node's record up to date with its registration.
func (m *Manager) enrol(record *pb.NodeRecord, r *pb.Registration, host netip.Addr) {
	record.Address, record.Host, record.Rack, record.Disks = r.Address, host.String(), r.Rack, r.Disks
	record.Stats, record.Dead = r.Stats, false
	m.table.Heard(r.Node, r.Stats) // Or the next tick could find it dead again.
	if r.Epoch > record.Epoch {
		record.Epoch, record.Ahead = r.Epoch, true
	}
	if record.Ahead {
		m.log.Errorf("the chunkd at %q has seen newer metadata than this master has, so nothing on it is deleted. "+
			"Start the master on its newest directory, or accept this state with \"dfs node resume %016x\"", r.Address, r.Node)
	}
}

// renew changes a node's record and gives it the next epoch. A master on old
// metadata gives none, so that the newest metadata is still recognized later.
func (m *Manager) renew(a *attendee, change func(*pb.NodeRecord)) error {
	var epoch uint64
	err := m.updateDurably(a.ctx, func(tx kv.Txn) {
		m.changeNode(tx, a.node, func(record *pb.NodeRecord) {
			change(record)
			if !record.Ahead {
				record.Epoch++
			}
			epoch = record.Epoch
		})
	})
	if err != nil {
		return err
	}
	return a.send(&pb.ToNode{Epoch: epoch, Masters: m.config.Members()})
}

// changeNode changes a node's record, in the store and in the table. Where that
// bears on the health of blocks, it has them assessed again.
func (m *Manager) changeNode(tx kv.Txn, id uint64, change func(*pb.NodeRecord)) {
	old, spread := m.table.Get(id), m.table.Spread()
	record := &pb.NodeRecord{}
	proto.Merge(record, old.Record)
	change(record)
	ledger.PutNode(tx, id, record)
	m.table.Put(id, record)

	n := m.table.Get(id)
	if n.Lost() != old.Lost() || n.Leaving() != old.Leaving() || n.Host != old.Host || n.Rack != old.Rack || record.Removed {
		m.mender.sweepNode(tx, id)
	}
	if m.table.Spread() != spread {
		for _, n := range m.table.All() {
			m.mender.sweepNode(tx, n.ID)
		}
	}
}

func (m *Manager) takeHeartbeats(a *attendee, stream nodeStream) error {
	renewed, changed := time.Now(), false
	for {
		message, err := stream.Recv()
		if err != nil {
			return err
		}
		m.table.Heard(a.node, message.GetStats())
		a.heartbeat.Raise()
		if err := m.takeMessage(a, message); err != nil {
			return err
		}
		changed = changed || len(message.GetChanges()) > 0
		if changed && time.Since(renewed) > epochTicks*m.config.Tick {
			renewed, changed = time.Now(), false
			if err := m.renew(a, func(record *pb.NodeRecord) { record.Stats = message.GetStats() }); err != nil {
				return err
			}
		}
	}
}
