package master

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/master/session"
	"github.com/dfs/dfs/master/timeline"
	"github.com/dfs/dfs/proto/pb"
)

// periodsPerCopy is how often a follower copies the leader's history, so that the
// charts survive a change of leader.
const periodsPerCopy = 5

// recorder keeps the history of the cluster.
type recorder struct {
	log timeline.Log
	// activity is that of the latest reign.
	activity atomic.Pointer[timeline.Activity]
	reigns   atomic.Uint64
}

// record samples the cluster while this master leads, and otherwise copies the samples.
func (s *Server) record() {
	pool := masters.New(s.config.Key, []string{s.config.Advertise})
	defer pool.Close()
	ticker := time.NewTicker(timeline.Period)
	defer ticker.Stop()
	for periods := 1; ; periods++ {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		if service := s.service.Load(); service != nil {
			s.recorder.sample(service)
		} else if periods%periodsPerCopy == 0 && s.replica.Leader() != "" {
			s.recorder.copy(s.ctx, pool)
		}
	}
}

// begin starts the counts of a reign.
func (r *recorder) begin() {
	r.reigns.Add(1)
	r.activity.Store(timeline.Begin(time.Now()))
}

func (r *recorder) sample(service *session.Service) {
	before := r.activity.Load()
	status, err := service.Blocks().Status()
	if err != nil {
		return // The reign is over.
	}
	activity, sample := before.Next(timeline.Reading{
		Time: time.Now(), Clients: service.Traffic(), Nodes: service.Blocks().Traffic(),
		Calls: service.Meters().Calls.Load(), Backlog: backlog(status),
	})
	if r.activity.CompareAndSwap(before, activity) {
		r.log.Add(sample)
	}
}

func backlog(status *pb.ClusterStatus) uint64 {
	return status.UnderReplicatedBlocks + status.MissingBlocks
}

func (r *recorder) copy(ctx context.Context, pool *masters.Pool) {
	ctx, cancel := context.WithTimeout(ctx, timeline.Period/2)
	defer cancel()
	_ = pool.Do(ctx, func(ctx context.Context, conn *grpc.ClientConn) error { // The next copy makes up for a failed one.
		reply, err := pb.NewWatchClient(conn).GetHistory(ctx, &pb.HistoryRequest{AfterMillis: r.log.Newest()})
		r.log.Add(reply.GetSamples()...)
		return err
	})
}
