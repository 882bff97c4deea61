package scale_test

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client/session"
	"github.com/dfs/dfs/proto/pb"
)

var (
	chunkds = flag.Int("chunkds", 1000, "simulated chunkds")
	blocks  = flag.Int("blocks", 10_000_000, "blocks on the simulated chunkds")
)

// BenchmarkChunkds times a client's placement calls while all chunkds register and
// report at once, as after a restart of the master, and while they only send heartbeats.
func BenchmarkChunkds(b *testing.B) {
	require.GreaterOrEqual(b, *chunkds, copies)
	c := newCluster(b, 1)
	var f *fleet
	b.ReportMetric(timed(func() { f = load(b, c, *chunkds, func(l *loader) { l.addBlocks(*blocks) }) }).Seconds(), "load-s")
	b.ReportMetric(float64(diskUsage(b, c.Masters[0].DataDir))/mib, "master-disk-MiB")
	c.Masters[0].Start()
	s := session.New(session.Config{Masters: c.MasterAddrs(), Key: c.Key, Log: logrus.StandardLogger()}, leaseless{})
	require.NoError(b, s.Open(b.Context()))
	defer s.Close()

	b.ReportMetric(timed(func() {
		f.start(b)
		probePlacement(b, s, "reporting", f.reported)
	}).Seconds(), "all-reports-s")
	start := time.Now()
	probePlacement(b, s, "steady", func() bool { return time.Since(start) > *duration })
	b.ReportMetric(float64(f.broken.Load()), "broken-streams")
	reportMemory(b, c.Masters[0])

	status := c.Status()
	var replicas uint64
	for _, n := range status.Nodes {
		replicas += n.Replicas - n.UnknownReplicas
	}
	require.EqualValues(b, *chunkds, status.LiveChunkds)
	require.GreaterOrEqual(b, replicas, uint64(copies**blocks))
	require.Zero(b, status.MissingBlocks+status.UnderReplicatedBlocks)
}

// probePlacement allocates and abandons up to 100 blocks a second.
func probePlacement(b *testing.B, s *session.Session, phase string, done func() bool) {
	var latencies []time.Duration
	call := func(request *pb.Request) *pb.Reply {
		reply, err := s.Do(b.Context(), &session.Call{Request: request, Receive: func(*pb.Reply, error) {}})
		require.NoError(b, err)
		require.Zero(b, reply.Errno, reply.Detail)
		return reply
	}
	for start := time.Now(); len(latencies) == 0 || !done(); time.Sleep(10 * time.Millisecond) {
		require.Less(b, time.Since(start), patience/2, phase)
		var block *pb.Block
		latencies = append(latencies, timed(func() {
			block = call(&pb.Request{Op: &pb.Request_AllocateBlock{AllocateBlock: &pb.AllocateBlock{Replication: copies, Size: blockSize}}}).Blocks[0]
		}))
		call(&pb.Request{Op: &pb.Request_SealBlock{SealBlock: &pb.SealBlock{Block: block.Id}}})
	}
	slices.Sort(latencies)
	for name, percent := range map[string]int{"p50": 50, "p99": 99, "max": 100} {
		b.ReportMetric(milliseconds(latencies[(len(latencies)-1)*percent/100]), phase+"-"+name+"-ms")
	}
}

// leaseless is a client that caches nothing.
type leaseless struct{}

func (leaseless) Recall(*pb.Recall)               {}
func (leaseless) Suspend() []*pb.Claim            { return nil }
func (leaseless) Resume([]*pb.Claim, *pb.Welcome) {}
