package replica

import (
	"fmt"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/dfs/dfs/proto/pb"
)

// maxRemembered bounds the terms and the former members in a checkpoint.
const maxRemembered = 1024

func remember[T any](list []T, item T) []T {
	return append(list[max(0, len(list)+1-maxRemembered):], item)
}

// extend moves a checkpoint past the next entry, and returns the change of
// membership in it, if any. A change's context is the member's address.
func extend(c *pb.RaftCheckpoint, e *raftpb.Entry) (change *raftpb.ConfChange, err error) {
	c.Index = e.GetIndex()
	if e.GetTerm() != lastTerm(c) {
		c.Terms = remember(c.Terms, &pb.RaftPosition{Term: e.GetTerm(), Index: c.Index})
	}
	if e.GetType() != raftpb.EntryNormal {
		change = &raftpb.ConfChange{}
		if err := proto.Unmarshal(e.GetData(), change); err != nil {
			return nil, fmt.Errorf("log entry %d: %w", c.Index, err)
		}
		changeMembers(c, change)
	}
	return change, nil
}

func changeMembers(c *pb.RaftCheckpoint, change *raftpb.ConfChange) {
	id := change.GetNodeId()
	if change.GetType() == raftpb.ConfChangeRemoveNode {
		c.Members = slices.DeleteFunc(c.Members, func(m *pb.RaftMember) bool { return m.Id == id })
		c.Removed = remember(c.Removed, id)
		return
	}
	m := memberByID(c, id)
	if m == nil {
		m = &pb.RaftMember{Id: id, Learner: true}
		c.Members = append(c.Members, m)
	}
	m.Address = string(change.GetContext())
	m.Learner = m.Learner && change.GetType() != raftpb.ConfChangeAddNode
}

func newChange(kind raftpb.ConfChangeType, m *pb.RaftMember) *raftpb.ConfChange {
	return &raftpb.ConfChange{Type: &kind, NodeId: new(m.Id), Context: []byte(m.Address)}
}

func memberByID(c *pb.RaftCheckpoint, id uint64) *pb.RaftMember {
	return findMember(c, func(m *pb.RaftMember) bool { return m.Id == id })
}

func memberAt(c *pb.RaftCheckpoint, address string) *pb.RaftMember {
	return findMember(c, func(m *pb.RaftMember) bool { return m.Address == address })
}

func findMember(c *pb.RaftCheckpoint, match func(*pb.RaftMember) bool) *pb.RaftMember {
	if i := slices.IndexFunc(c.Members, match); i >= 0 {
		return c.Members[i]
	}
	return nil
}

func lastTerm(c *pb.RaftCheckpoint) uint64 { return termAt(c, c.Index) }

// termAt returns the term of an entry, or zero if the checkpoint does not know it.
func termAt(c *pb.RaftCheckpoint, index uint64) uint64 {
	for _, start := range slices.Backward(c.Terms) {
		if start.Index <= index && index <= c.Index {
			return start.Term
		}
	}
	return 0
}

func confState(c *pb.RaftCheckpoint) *raftpb.ConfState {
	state := &raftpb.ConfState{AutoLeave: new(false)}
	for _, m := range c.Members {
		if m.Learner {
			state.Learners = append(state.Learners, m.Id)
		} else {
			state.Voters = append(state.Voters, m.Id)
		}
	}
	return state
}

func snapshotOf(c *pb.RaftCheckpoint) *raftpb.Snapshot {
	return &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{
		Index: new(c.Index), Term: new(lastTerm(c)), ConfState: confState(c),
	}}
}
