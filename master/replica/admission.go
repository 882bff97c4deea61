package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/pb"
)

const (
	describeTimeout = time.Second
	enrolTimeout    = 5 * time.Second
	// admissionPatience is how long a master waits for the others before it says so.
	admissionPatience = 5 * time.Second
)

// seeds lists the other masters that the configuration names.
func (c Config) seeds() []string {
	if c.Join != "" {
		return []string{c.Join}
	}
	return slices.DeleteFunc(slices.Clone(c.Peers), func(address string) bool { return address == c.Address })
}

// An answer is what came of asking a master to describe itself.
type answer struct {
	*pb.RaftDescription
	address string
	err     error
}

func (r *Replica) describe(ctx context.Context, addresses ...string) []answer {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	answers := make([]answer, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		asking.Go(func() {
			a := &answers[i]
			a.address = address
			a.err = r.call(address, func(client pb.RaftClient) (err error) {
				a.RaftDescription, err = client.Describe(ctx, &pb.RaftDescribeRequest{})
				return err
			})
		})
	}
	asking.Wait()
	return answers
}

// keepAdmitted acts whenever the cluster does not list this member at its
// address: it is new, or has moved, or has been removed.
func (r *Replica) keepAdmitted() {
	r.check(r.checkSeeds(r.describe(r.ctx, r.cfg.seeds()...)))
	for {
		select {
		case <-r.admitNow:
			r.awaitAdmission()
		case <-r.ctx.Done():
			return
		}
	}
}

func (r *Replica) awaitAdmission() {
	warnAt := time.Now().Add(admissionPatience)
	for {
		var admitted bool
		if r.do(func() { admitted = r.isListed() }) != nil || admitted {
			return
		}
		answers := r.describe(r.ctx, r.cfg.seeds()...)
		if !r.check(r.checkSeeds(answers)) || !r.check(r.tryFounding(answers)) || !r.check(r.tryEnrolling(answers)) {
			return
		}
		if time.Now().After(warnAt) {
			r.logWaiting(answers)
			warnAt = time.Now().Add(time.Minute)
		}
		r.sleep(2 * r.tuning.tick)
	}
}

func (r *Replica) logWaiting(answers []answer) {
	for _, a := range answers {
		if a.err != nil {
			r.log.WithError(a.err).Warnf("waiting for the master at %s", a.address)
		}
	}
}

// checkSeeds refuses a directory that most of the named masters find foreign,
// and a new member with the wrong key.
func (r *Replica) checkSeeds(answers []answer) error {
	own := r.description().Cluster
	var foreign []string
	for _, a := range answers {
		if own == 0 && trust.IsRefused(a.err) {
			return fmt.Errorf("the master at %s: %w", a.address, a.err)
		}
		if own != 0 && a.GetCluster() != 0 && a.GetCluster() != own {
			foreign = append(foreign, a.address)
		}
	}
	if 2*len(foreign) > len(answers) {
		return fmt.Errorf("%s belongs to another cluster than the masters at %q; to join them, use an empty directory", r.cfg.Dir, foreign)
	}
	return nil
}

// tryFounding has the first of the peers found the cluster, once all the others
// say that they have none. If fewer would do, masters that lost their directories
// could found a second cluster beside the real one.
func (r *Replica) tryFounding(answers []answer) error {
	if len(r.cfg.Peers) == 0 || r.cfg.Peers[0] != r.cfg.Address {
		return nil
	}
	var others []*pb.RaftMember
	for _, a := range answers {
		if a.err != nil || a.Cluster != 0 {
			return nil //nolint:nilerr // The next round asks again.
		}
		if !slices.Equal(a.Peers, r.cfg.Peers) {
			return fmt.Errorf("this master has --peers %q, but the one at %s has %q", r.cfg.Peers, a.address, a.Peers)
		}
		others = append(others, &pb.RaftMember{Id: a.Member, Address: a.address})
	}
	return r.do(func() {
		if r.state.Cluster == 0 && r.check(r.found(others)) {
			r.check(r.raft.Campaign())
		}
	})
}

// tryEnrolling asks the leader to list this member. Only a refusal is an error.
func (r *Replica) tryEnrolling(answers []answer) error {
	own := r.description()
	leader := own.Leader
	if leader == "" {
		for _, a := range append(answers, r.describe(r.ctx, r.Members()...)...) {
			if a.GetLeader() != "" && (own.Cluster == 0 || own.Cluster == a.Cluster) {
				leader = a.Leader
			}
		}
	}
	if leader == "" || leader == r.cfg.Address {
		return nil
	}
	ctx, cancel := context.WithTimeout(r.ctx, enrolTimeout)
	defer cancel()
	refusal := status.Convert(r.call(leader, func(client pb.RaftClient) error {
		_, err := client.Enrol(ctx, &pb.RaftEnrolment{
			Cluster: own.Cluster, Member: &pb.RaftMember{Id: own.Member, Address: r.cfg.Address},
		})
		return err
	}))
	if slices.Contains([]codes.Code{codes.AlreadyExists, codes.NotFound, codes.FailedPrecondition}, refusal.Code()) {
		return errors.New(refusal.Message())
	}
	return nil
}

func (r *Replica) description() *pb.RaftDescription {
	r.mu.Lock()
	defer r.mu.Unlock()
	return &pb.RaftDescription{Cluster: r.state.Cluster, Member: r.state.Member, Leader: r.addressOf(r.lead), Peers: r.cfg.Peers}
}
