package replica

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/master/replica/link"
	"github.com/dfs/dfs/proto/pb"
)

// A peer is another member, as this one sees it. It is guarded by mu.
type peer struct {
	address string
	link    *link.Link
	ctx     context.Context
	drop    context.CancelFunc

	heard    time.Time
	failing  bool // and that has been logged
	snapshot bool // one is on its way
}

func (r *Replica) route(to uint64) *pb.RaftRoute {
	return &pb.RaftRoute{Cluster: r.state.Cluster, From: r.state.Member, FromAddress: r.cfg.Address, To: to}
}

// call runs f on a connection of its own.
func (r *Replica) call(address string, f func(pb.RaftClient) error) error {
	conn, err := r.cfg.Key.NewClient(address)
	if err != nil {
		return err
	}
	defer conn.Close()
	return f(pb.NewRaftClient(conn))
}

// connect makes messages for a member go to an address. It runs under mu.
func (r *Replica) connect(id uint64, address string) *peer {
	if old := r.peers[id]; old != nil {
		if old.address == address {
			return old
		}
		old.drop()
	}
	p := &peer{address: address, link: link.New(r.route(id))}
	p.ctx, p.drop = context.WithCancel(r.ctx)
	r.peers[id] = p
	r.workers.Go(func() {
		failed := func(err error) { r.linkFailed(id, p, err) }
		err := r.call(address, func(client pb.RaftClient) error {
			p.link.Run(p.ctx, client, failed)
			return nil
		})
		if err != nil {
			failed(err)
		}
	})
	return p
}

func (r *Replica) linkFailed(id uint64, p *peer, err error) {
	if status.Code(err) == codes.NotFound {
		r.stop(errors.New(status.Convert(err).Message()))
	}
	_ = r.do(func() { // a stopped replica has no use for the news
		r.raft.ReportUnreachable(id)
		p.heard = time.Time{}
		if !p.failing {
			r.log.WithError(err).Warnf("cannot reach the master at %s", p.address)
		}
		p.failing = true
	})
}

// send runs under mu.
func (r *Replica) send(m *raftpb.Message) {
	p := r.peers[m.GetTo()]
	switch {
	case p == nil:
	case m.GetType() == raftpb.MsgSnap:
		r.startSnapshot(m.GetTo(), p, m.GetTerm())
	default:
		p.link.Send(m)
		if r.role == raft.StateLeader && len(m.Entries) > 0 && r.wanted > r.state.Commit {
			p.link.Hurry()
		}
	}
}

// isLive runs under mu.
func (r *Replica) isLive(id uint64) bool {
	p := r.peers[id]
	return id == r.state.Member || p != nil && time.Since(p.heard) < r.tuning.electionTimeout()
}

// addressOf runs under mu.
func (r *Replica) addressOf(id uint64) string {
	if id == r.state.Member {
		return r.cfg.Address
	}
	if p := r.peers[id]; p != nil {
		return p.address
	}
	return ""
}
