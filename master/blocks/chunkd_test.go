package blocks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/dfs/dfs/internal/wake"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/pb"
)

// replica is what a simulated disk holds of a block.
type replica struct {
	length, synced uint64
	closed         bool
	// rotten is a set of bad places, one bit each; noticed says that the chunkd knows.
	rotten  uint
	noticed bool
}

// chunkd simulates a chunkd. Its cluster's mutex guards it.
type chunkd struct {
	*cluster
	registration *pb.Registration
	host         netip.Addr
	capacity     uint64
	replicas     map[uint64]*replica
	changed      map[uint64]bool
	frozen       bool
	// listed is where the full report goes on.
	listed uint64
	stop   func()
	// ended receives the error with which the master ends a stream.
	ended chan error
}

// pipe is a stream in memory.
type pipe struct {
	ctx  context.Context
	down chan *pb.ToNode
	up   chan *pb.FromNode
}

func (p *pipe) Context() context.Context { return p.ctx }

func (p *pipe) Send(message *pb.ToNode) error {
	select {
	case p.down <- message:
		return nil
	case <-p.ctx.Done():
		return p.ctx.Err()
	}
}

func (p *pipe) Recv() (*pb.FromNode, error) {
	select {
	case message := <-p.up:
		return message, nil
	case <-p.ctx.Done():
		return nil, p.ctx.Err()
	}
}

func (n *chunkd) id() uint64 { return n.registration.Node }

// connect opens a stream to the present leader.
func (n *chunkd) connect() {
	n.disconnect()
	ctx, cancel := context.WithCancel(context.Background())
	p := &pipe{ctx: ctx, down: make(chan *pb.ToNode), up: make(chan *pb.FromNode, 4096)}
	n.locked(func() {
		n.frozen, n.listed, n.registration.Stats = false, 0, n.stats()
		p.up <- &pb.FromNode{Registration: proto.CloneOf(n.registration)}
	})
	ended, m := make(chan error, 1), n.m
	var running sync.WaitGroup
	running.Go(func() { ended <- m.attend(p, n.host); cancel() })
	running.Go(func() { n.answer(p) })
	n.ended, n.stop = ended, func() { cancel(); running.Wait() }
}

func (n *chunkd) disconnect() {
	if n.stop != nil {
		n.stop()
	}
	n.locked(func() { n.frozen = true })
}

// cutPower disconnects, and keeps of each replica what is synced.
func (n *chunkd) cutPower() {
	n.disconnect()
	n.locked(func() {
		n.registration.Incarnation++
		for id, r := range n.replicas {
			if r.length, r.closed = r.synced, true; r.length == 0 {
				delete(n.replicas, id)
			}
		}
	})
}

func (n *chunkd) answer(p *pipe) {
	var unanswered []*pb.Task // Tasks may come before the epoch.
	for registered := false; ; {
		select {
		case <-p.ctx.Done():
			return
		case message := <-p.down:
			if message.GetTask().GetKind() == pb.Task_COPY && wake.Sleep(p.ctx, time.Millisecond) != nil {
				return
			}
			n.locked(func() {
				if message.Epoch != 0 && !n.frozen {
					n.registration.Epoch, registered = message.Epoch, true
				}
				if unanswered = append(unanswered, message.Task); registered && !n.frozen {
					for _, task := range unanswered {
						p.up <- n.heartbeat(task)
					}
					unanswered = nil
				}
			})
		}
	}
}

func (n *chunkd) heartbeat(task *pb.Task) *pb.FromNode {
	message := &pb.FromNode{}
	if task != nil {
		message.Results = []*pb.TaskResult{n.run(task)}
	}
	for id := range n.changed {
		message.Changes = append(message.Changes, n.report(id))
	}
	clear(n.changed)
	message.Stats = n.stats()
	return message
}

func (n *chunkd) stats() *pb.NodeStats {
	free := n.capacity
	for _, r := range n.replicas {
		free -= min(free, r.length)
	}
	return &pb.NodeStats{Total: n.capacity, Free: free}
}

func (n *chunkd) report(id uint64) *pb.ReplicaReport {
	if r := n.replicas[id]; r != nil {
		return &pb.ReplicaReport{Block: id, Length: r.length, Synced: r.synced, Closed: r.closed, Corrupt: r.noticed}
	}
	return &pb.ReplicaReport{Block: id, Gone: true}
}

func (n *chunkd) run(task *pb.Task) *pb.TaskResult {
	result, id := &pb.TaskResult{Id: task.Id}, task.GetBlock().GetId()
	n.tasks = append(n.tasks, task)
	switch r := n.replicas[id]; task.Kind {
	case pb.Task_LIST:
		n.list(result)
		return result
	case pb.Task_DELETE:
		for _, id := range task.Doomed {
			delete(n.replicas, id)
			result.Replicas = append(result.Replicas, n.report(id))
		}
		return result
	case pb.Task_FENCE:
		if r != nil {
			r.closed, r.synced = true, r.length
		}
	case pb.Task_VERIFY:
		if r != nil {
			r.noticed = r.rotten != 0
		}
		if r == nil || r.noticed {
			result.Error = "not intact"
		}
	case pb.Task_COPY:
		if err := n.fetch(task); err != nil {
			result.Error = err.Error()
		}
	}
	result.Replicas = append(result.Replicas, n.report(id))
	return result
}

func (n *chunkd) list(page *pb.TaskResult) {
	const pageSize = batch + 50
	page.First, page.Last = n.listed, math.MaxUint64
	for _, id := range slices.Sorted(maps.Keys(n.replicas)) {
		if id >= page.First && id <= page.Last {
			if page.Replicas = append(page.Replicas, n.report(id)); len(page.Replicas) == pageSize {
				page.Last = id
			}
		}
	}
	n.listed = page.Last + 1
}

func (n *chunkd) fetch(task *pb.Task) error {
	rotten := ^uint(0)
	for _, at := range task.Block.Replicas {
		source := n.nodes[at.Node-1]
		if r := source.replicas[task.Block.Id]; r != nil && r.length >= task.Length && !source.frozen {
			rotten &= r.rotten
		}
	}
	if rotten != 0 {
		return errors.New("no source has every chunk")
	}
	n.replicas[task.Block.Id] = &replica{length: task.Length, synced: task.Length, closed: true}
	return nil
}

// Sync implements Syncer.
func (c *cluster) Sync(ctx context.Context, at *pb.Location, block, length uint64) (synced uint64, err error) {
	n, frozen := c.nodes[at.Node-1], false
	c.locked(func() {
		switch r := n.replicas[block]; {
		case n.frozen:
			frozen = true
		case r == nil:
			err = packet.NotFound
		case r.length < length:
			err = packet.Short
		default:
			r.synced, synced, n.changed[block] = r.length, r.length, true
		}
	})
	if frozen {
		return 0, errors.Join(fmt.Errorf("%s is silent", at.Address), wake.Sleep(ctx, c.m.config.SilentAfter))
	}
	return synced, err
}

// Close implements Syncer.
func (c *cluster) Close() {}
