package replica

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/dfs/dfs/proto/pb"
)

// Register serves the other members.
func (r *Replica) Register(server *grpc.Server) { pb.RegisterRaftServer(server, service{r: r}) }

type service struct {
	pb.UnimplementedRaftServer
	r *Replica
}

var errRemoved = status.Error(codes.NotFound,
	"this master has been removed from its cluster; to join again, use an empty directory")

// peerMessages are the kinds that members send each other in envelopes.
var peerMessages = []raftpb.MessageType{
	raftpb.MsgApp, raftpb.MsgAppResp, raftpb.MsgHeartbeat, raftpb.MsgHeartbeatResp,
	raftpb.MsgPreVote, raftpb.MsgPreVoteResp, raftpb.MsgVote, raftpb.MsgVoteResp, raftpb.MsgTimeoutNow,
}

func (s service) Deliver(stream pb.Raft_DeliverServer) error {
	var route *pb.RaftRoute
	for {
		envelope, err := stream.Recv()
		if err != nil {
			return err
		}
		if route == nil {
			route = envelope.Route
		}
		messages, err := parseMessages(route, envelope.Messages)
		if err != nil {
			return err
		}
		if err := s.r.receive(route, func() { s.r.deliver(route, messages, envelope) }); err != nil {
			return err
		}
	}
}

func parseMessages(route *pb.RaftRoute, encoded [][]byte) ([]*raftpb.Message, error) {
	messages := make([]*raftpb.Message, len(encoded))
	for i, b := range encoded {
		m := &raftpb.Message{}
		if proto.Unmarshal(b, m) != nil || !slices.Contains(peerMessages, m.GetType()) ||
			m.GetTerm() == 0 || m.GetFrom() != route.GetFrom() || m.GetTo() != route.GetTo() {
			return nil, status.Error(codes.InvalidArgument, "malformed Raft message")
		}
		messages[i] = m
	}
	return messages, nil
}

// receive runs f under mu, if the route leads from this cluster to this member.
func (r *Replica) receive(route *pb.RaftRoute, f func()) (refusal error) {
	err := r.do(func() {
		if refusal = r.checkRoute(route); refusal != nil {
			return
		}
		// Only a cluster that has enrolled this member knows its id.
		r.state.Cluster = route.Cluster
		p := r.peers[route.From]
		if p == nil && !slices.Contains(r.head.Removed, route.From) {
			p = r.connect(route.From, route.FromAddress) // this member's list is out of date
		}
		if p != nil {
			p.heard, p.failing = time.Now(), false
		}
		f()
	})
	if err != nil {
		return status.Error(codes.Unavailable, err.Error())
	}
	return refusal
}

func (r *Replica) checkRoute(route *pb.RaftRoute) error {
	switch {
	case route.GetCluster() == 0 || route.From == 0 || route.From == route.To:
		return status.Error(codes.InvalidArgument, "malformed Raft route")
	case r.state.Cluster != 0 && r.state.Cluster != route.Cluster:
		return status.Errorf(codes.FailedPrecondition, "the master at %s belongs to another cluster", r.cfg.Address)
	case r.state.Member != route.To:
		return status.Errorf(codes.FailedPrecondition, "the master at %s no longer has the directory that it had as a member", r.cfg.Address)
	case slices.Contains(r.saved.Removed, route.From):
		return errRemoved
	}
	return nil
}

// deliver runs under mu.
func (r *Replica) deliver(route *pb.RaftRoute, messages []*raftpb.Message, envelope *pb.RaftEnvelope) {
	for _, m := range messages {
		r.step(m)
	}
	if held := envelope.Held; held != nil {
		r.noteHeld(route.From, held.Term, held.Index)
	}
	r.advance()
	if r.lead == route.From && len(messages) > 0 && r.ctx.Err() == nil {
		// A leader that has moved could not otherwise be told of the entry that says so.
		r.connect(route.From, route.FromAddress)
	}
	if envelope.Hurry && len(r.unsynced.responses) > 0 {
		r.syncNow.Raise()
	}
}

func (r *Replica) step(m *raftpb.Message) {
	switch {
	case m.GetType() == raftpb.MsgHeartbeat && m.GetTerm() >= r.state.Term && m.GetCommit() > r.lastIndex():
		r.stop(fmt.Errorf("%s lacks log entries that this master has acknowledged, so it is an old copy; %s", r.cfg.Dir, repairAdvice))
		return
	case m.GetType() == raftpb.MsgApp && r.backlogWeight > 2*r.tuning.maxWeight:
		return // the store is too slow, and the leader will send it again
	case isAcceptance(m):
		r.noteHeld(m.GetFrom(), m.GetTerm(), m.GetIndex())
	}
	_ = r.raft.Step(m) // Raft refuses only the answers of non-members
}

func (s service) Describe(context.Context, *pb.RaftDescribeRequest) (*pb.RaftDescription, error) {
	if err := s.r.stopped(); err != nil {
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	return s.r.description(), nil
}

func (s service) Enrol(ctx context.Context, request *pb.RaftEnrolment) (*pb.RaftReceipt, error) {
	r, m := s.r, request.Member
	if m.GetId() == 0 || m.Id >= 1<<63 || m.Address == "" {
		return nil, status.Error(codes.InvalidArgument, "a member needs an id and an address")
	}
	if err := r.checkAddresses(ctx, m); err != nil {
		return nil, err
	}
	return &pb.RaftReceipt{}, r.change(ctx, func() (*raftpb.ConfChange, error) { return r.planEnrolment(request.Cluster, m) })
}

// checkAddresses makes sure that a member can be reached where it says, and is
// not also running where it was before.
func (r *Replica) checkAddresses(ctx context.Context, m *pb.RaftMember) error {
	r.mu.Lock()
	old := r.addressOf(m.Id)
	r.mu.Unlock()
	if old == m.Address {
		return nil
	}
	if old != "" && r.describe(ctx, old)[0].GetMember() == m.Id {
		return status.Errorf(codes.AlreadyExists, "this directory is a copy of that of the master at %s; to join, use an empty directory", old)
	}
	switch a := r.describe(ctx, m.Address)[0]; {
	case a.err != nil:
		return status.Errorf(codes.Unavailable, "the leader cannot reach %s: %v", m.Address, a.err)
	case a.Member != m.Id:
		return status.Errorf(codes.FailedPrecondition, "the leader finds another master at %s; give this one an address that reaches it", m.Address)
	}
	return nil
}

func (r *Replica) planEnrolment(cluster uint64, m *pb.RaftMember) (*raftpb.ConfChange, error) {
	occupant := memberAt(r.head, m.Address)
	switch {
	case cluster != 0 && cluster != r.state.Cluster:
		return nil, status.Errorf(codes.FailedPrecondition, "the master at %s belongs to another cluster", r.cfg.Address)
	case slices.Contains(r.saved.Removed, m.Id):
		return nil, errRemoved
	case slices.Contains(r.head.Removed, m.Id):
		// Until the store has the removal, a restart could need this member's vote.
		return nil, status.Error(codes.Unavailable, "this master is being removed")
	case occupant.GetId() == m.Id:
		return nil, nil //nolint:nilnil // There is nothing to change.
	case occupant != nil:
		return nil, status.Errorf(codes.AlreadyExists, "the cluster knows the master at %[1]s with another directory; "+
			"mount that one or, if it is lost, run `dfs master remove %[1]s` and start this master again", m.Address)
	case memberByID(r.head, m.Id) != nil:
		return newChange(raftpb.ConfChangeUpdateNode, m), nil
	case len(r.head.Members) >= maxMembers:
		return nil, status.Error(codes.FailedPrecondition, errTooManyMembers.Error())
	}
	return newChange(raftpb.ConfChangeAddLearnerNode, m), nil
}
