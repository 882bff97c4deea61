package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"

	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/proto/pb"
)

const (
	maxMembers = 9
	// promotionLag is how many entries a learner may lack when it gets a vote.
	promotionLag = 1000
	// loneTick spares a lone master wake-ups, since it has no elections to time.
	loneTick = time.Second
)

var errTooManyMembers = fmt.Errorf("a cluster has at most %d masters", maxMembers)

// Leader returns the address of the member that is thought to lead, or "".
func (r *Replica) Leader() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.addressOf(r.lead)
}

// Members returns the sorted addresses of all members, those that are still
// catching up included.
func (r *Replica) Members() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var addresses []string
	for _, m := range r.head.Members {
		addresses = append(addresses, r.addressOf(m.Id))
	}
	slices.Sort(addresses)
	return addresses
}

func (r *Replica) self() *pb.RaftMember {
	return &pb.RaftMember{Id: r.state.Member, Address: r.cfg.Address}
}

// isListed reports whether the cluster knows this member at its present address.
func (r *Replica) isListed() bool {
	return memberByID(r.head, r.state.Member).GetAddress() == r.cfg.Address
}

// membersChanged makes the peers match the membership. It runs under mu.
func (r *Replica) membersChanged() {
	for id, p := range r.peers {
		if slices.Contains(r.head.Removed, id) {
			p.drop()
			delete(r.peers, id)
		}
	}
	for _, m := range r.head.Members {
		if m.Id != r.state.Member {
			r.connect(m.Id, m.Address)
		}
	}
	if len(r.head.Members) == 1 && len(r.peers) == 0 {
		r.ticker.Reset(loneTick)
	} else {
		r.ticker.Reset(r.tuning.tick)
	}
	r.admitNow.Raise()
}

// changingMembers runs under mu, in a reign.
func (r *Replica) changingMembers() bool { return r.reign.lastChange > r.head.Index }

// proposeChange runs under mu, in a reign, while no other change is under way.
func (r *Replica) proposeChange(change *raftpb.ConfChange) {
	if data, err := proto.Marshal(change); r.check(err) {
		r.reign.lastChange = r.reign.enqueue(&raftpb.Entry{Type: raftpb.EntryConfChange.Enum(), Data: data})
		r.propose()
	}
}

// tendMembers has a leader record its own new address, or give a vote to a
// learner that has caught up. It runs under mu.
func (r *Replica) tendMembers() {
	r.advance() // the last tick may have deposed it
	if r.reign == nil || r.changingMembers() {
		return
	}
	var change *raftpb.ConfChange
	r.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		if p.IsLearner && p.State == tracker.StateReplicate && p.Match+promotionLag >= r.state.Commit && r.isLive(id) {
			change = newChange(raftpb.ConfChangeAddNode, memberByID(r.head, id))
		}
	})
	if !r.isListed() {
		change = newChange(raftpb.ConfChangeUpdateNode, r.self())
	}
	if change != nil {
		r.proposeChange(change)
	}
}

// change makes the change that plan returns, if any, and waits until the store
// has it. The plan runs under mu, once no other change is under way.
func (r *Replica) change(ctx context.Context, plan func() (*raftpb.ConfChange, error)) error {
	for planned := false; !planned; {
		var g *Reign
		var index uint64
		var refusal error
		_ = r.do(func() { // a stopped replica has no reign to offer
			if g = r.reign; g == nil {
				return
			}
			if planned = !r.changingMembers(); planned {
				var change *raftpb.ConfChange
				if change, refusal = plan(); change != nil {
					r.proposeChange(change)
				}
			}
			index = g.lastChange
		})
		if refusal != nil {
			return refusal
		}
		err := ErrDeposed
		if g != nil {
			err = g.waitApplied(ctx, index)
		}
		if errors.Is(err, ErrDeposed) {
			return masters.NotLeader(r.Leader())
		} else if err != nil {
			return err
		}
	}
	return nil
}

var (
	errRemovingLeader = errors.New("the leader cannot remove itself")
	errNoMajority     = errors.New("no majority would be left")
)

// Remove takes the member at an address out of the cluster for good; if it is
// running, it stops. On any member but the leader Remove fails with
// masters.NotLeader. So it does when it names the leader, which hands over first.
func (r *Replica) Remove(ctx context.Context, address string) error {
	plan := func() (*raftpb.ConfChange, error) { return r.planRemoval(address) }
	err := r.change(ctx, plan)
	if errors.Is(err, errNoMajority) {
		// A new leader has not heard from everybody yet.
		r.sleep(r.tuning.electionTimeout())
		err = r.change(ctx, plan)
	}
	if errors.Is(err, errRemovingLeader) {
		r.handOver()
		return masters.NotLeader(r.Leader())
	}
	return err
}

func (r *Replica) planRemoval(address string) (*raftpb.ConfChange, error) {
	target := findMember(r.head, func(m *pb.RaftMember) bool { return r.addressOf(m.Id) == address })
	if target == nil {
		return nil, fmt.Errorf("no master of this cluster has the address %q", address)
	}
	voters, live := r.votersBesides(target.Id)
	switch {
	case voters == 0:
		return nil, fmt.Errorf("%s is the only master", address)
	case 2*live <= voters:
		return nil, fmt.Errorf("%w: without %s, %d of %d masters are up", errNoMajority, address, live, voters)
	case target.Id == r.state.Member:
		return nil, errRemovingLeader
	}
	return newChange(raftpb.ConfChangeRemoveNode, target), nil
}

// votersBesides counts the voters other than one member, and the live ones among them. It runs under mu.
func (r *Replica) votersBesides(id uint64) (voters, live int) {
	for _, m := range r.head.Members {
		if m.Id != id && !m.Learner {
			voters++
			if r.isLive(m.Id) {
				live++
			}
		}
	}
	return voters, live
}
