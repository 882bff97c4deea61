package scale_test

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/proto/pb"
)

const (
	racks      = 50
	reportPage = 1024
)

// fleet is chunkds that talk to the master like real ones, each on a connection of
// its own, but have no data and no data port.
type fleet struct {
	cluster *cluster.Cluster
	nodes   []*node
	// broken counts the streams that ended before the fleet did.
	broken atomic.Int64
}

type node struct {
	registration *pb.Registration
	blocks       []uint64 // In order.
	// reported says that it has sent the last page of a full report.
	reported atomic.Bool
}

func newFleet(c *cluster.Cluster, clusterID uint64, size int) *fleet {
	f := &fleet{cluster: c}
	for i := range uint64(size) {
		f.nodes = append(f.nodes, &node{registration: &pb.Registration{
			Cluster: clusterID, Node: 1<<62 + i, Incarnation: 1, Address: c.FreeAddr(), Rack: fmt.Sprint("rack", i%racks),
			Stats: &pb.NodeStats{Total: 16 << 40, Free: 8 << 40},
		}})
	}
	return f
}

func (n *node) record() *pb.NodeRecord {
	return &pb.NodeRecord{Address: n.registration.Address, Host: "127.0.0.1", Rack: n.registration.Rack, Stats: n.registration.Stats}
}

// start keeps the nodes attending until the benchmark ends.
func (f *fleet) start(b *testing.B) {
	var running sync.WaitGroup
	b.Cleanup(running.Wait)
	ctx := b.Context()
	for _, n := range f.nodes {
		conn, err := f.cluster.Key.NewClient(f.cluster.Masters[0].Addr)
		require.NoError(b, err)
		running.Go(func() {
			defer conn.Close()
			for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
				if n.attend(ctx, pb.NewNodesClient(conn)) && ctx.Err() == nil {
					f.broken.Add(1)
				}
			}
		})
	}
}

func (f *fleet) reported() bool {
	for _, n := range f.nodes {
		if !n.reported.Load() {
			return false
		}
	}
	return true
}

// attend answers the master until the stream fails, and says whether it was admitted.
func (n *node) attend(ctx context.Context, master pb.NodesClient) (admitted bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := master.Attend(ctx)
	if err != nil || stream.Send(&pb.FromNode{Registration: n.registration}) != nil {
		return false
	}
	for listed := 0; ; {
		message, err := stream.Recv()
		if err != nil {
			return admitted
		}
		admitted = admitted || message.Epoch != 0
		reply := &pb.FromNode{Stats: n.registration.Stats}
		if task := message.Task; task != nil && task.Kind == pb.Task_LIST {
			reply.Results, listed = []*pb.TaskResult{n.page(task, listed)}, listed+reportPage
		} else if task != nil {
			reply.Results = []*pb.TaskResult{absent(task)}
		}
		if admitted && stream.Send(reply) != nil {
			return admitted
		}
	}
}

func (n *node) page(task *pb.Task, from int) *pb.TaskResult {
	result, to := &pb.TaskResult{Id: task.Id, Last: math.MaxUint64}, min(from+reportPage, len(n.blocks))
	for _, id := range n.blocks[from:to] {
		result.Replicas = append(result.Replicas, &pb.ReplicaReport{Block: id, Length: blockSize, Synced: blockSize, Closed: true})
	}
	if from > 0 {
		result.First = n.blocks[from-1] + 1
	}
	if to < len(n.blocks) {
		result.Last = n.blocks[to-1]
	} else {
		n.reported.Store(true)
	}
	return result
}

// absent answers a task about blocks that were allocated and never written.
func absent(task *pb.Task) *pb.TaskResult {
	result, blocks := &pb.TaskResult{Id: task.Id}, task.Doomed
	if task.Block != nil {
		blocks = []uint64{task.Block.Id}
	}
	for _, id := range blocks {
		result.Replicas = append(result.Replicas, &pb.ReplicaReport{Block: id, Gone: true})
	}
	return result
}
