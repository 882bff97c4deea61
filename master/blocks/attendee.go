package blocks

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/dfs/dfs/internal/wake"
	"github.com/dfs/dfs/proto/pb"
)

var (
	errSilent   = errors.New("the chunkd went silent")
	errReplaced = errors.New("the chunkd has opened a new stream")
	errAbsent   = errors.New("the chunkd is not connected")
	errRemoved  = errors.New("the chunkd was removed")
)

// nodeStream is the master's end of Nodes.Attend.
type nodeStream interface {
	Context() context.Context
	Send(*pb.ToNode) error
	Recv() (*pb.FromNode, error)
}

// attendee is the stream of one chunkd.
type attendee struct {
	node, incarnation uint64

	ctx    context.Context
	cancel context.CancelCauseFunc
	// gone is closed once nothing more from this stream takes effect.
	gone      chan struct{}
	heartbeat wake.Signal
	outbox    chan *pb.ToNode
	doomed    *backlog
	purge     wake.Signal
	// listing is held over a full report.
	listing sync.Mutex

	mu       sync.Mutex
	lastTask uint64
	pending  map[uint64]*call
}

// call is a task that awaits its result.
type call struct {
	task *pb.Task
	done chan struct{}
	// Set before done is closed.
	result  *pb.TaskResult
	unknown []*pb.ReplicaReport
}

// attend serves a chunkd until its stream or the reign ends.
func (m *Manager) attend(stream nodeStream, peer netip.Addr) error {
	a := &attendee{
		gone: make(chan struct{}), heartbeat: wake.NewSignal(), outbox: make(chan *pb.ToNode),
		doomed: newBacklog(), purge: wake.NewSignal(), pending: map[uint64]*call{},
	}
	a.ctx, a.cancel = context.WithCancelCause(stream.Context())
	defer context.AfterFunc(m.life, func() { a.cancel(errors.New("this master no longer leads")) })()
	go func() {
		defer close(a.gone)
		a.cancel(m.receive(a, stream, peer))
	}()
	a.cancel(a.transmit(stream, &m.config))
	return outage(context.Cause(a.ctx))
}

// transmit sends messages, and the list of masters each tick. It does not depend on
// the receiving side, so a chunkd stays with a leader that is merely busy.
func (a *attendee) transmit(stream nodeStream, config *Config) error {
	ticker := time.NewTicker(config.Tick)
	defer ticker.Stop()
	for known := uint64(0); ; {
		message := &pb.ToNode{}
		select {
		case <-a.ctx.Done():
			return a.ctx.Err()
		case <-ticker.C:
			message.Masters = config.Members()
		case message = <-a.outbox:
		}
		if config.Roster != nil {
			message.Roster = config.Roster(known)
			known = message.Roster.Version
		}
		if err := stream.Send(message); err != nil {
			return err
		}
	}
}

func (a *attendee) send(message *pb.ToNode) error {
	select {
	case <-a.ctx.Done():
		return context.Cause(a.ctx)
	case a.outbox <- message:
		return nil
	}
}

// do has the chunkd run a task, and returns once the result is in the block map.
func (a *attendee) do(task *pb.Task) (*call, error) {
	c := &call{task: task, done: make(chan struct{})}
	a.mu.Lock()
	a.lastTask++
	task.Id = a.lastTask
	a.pending[task.Id] = c
	a.mu.Unlock()
	defer a.claim(task.Id)

	if err := a.send(&pb.ToNode{Task: task}); err != nil {
		return nil, err
	}
	select {
	case <-a.ctx.Done():
		return nil, context.Cause(a.ctx)
	case <-time.After(patience(task)):
		return nil, fmt.Errorf("%v got no answer in %v", task.Kind, patience(task))
	case <-c.done:
	}
	if c.result.GetError() != "" {
		return nil, fmt.Errorf("%v failed: %q", task.Kind, c.result.GetError())
	}
	return c, nil
}

// patience gives up on a task that hangs on a disk, but not on a throttled one.
func patience(task *pb.Task) time.Duration {
	const slowest = 256 << 10 // Bytes a second.
	const perPart = 10 * time.Millisecond
	return time.Minute + time.Duration(task.GetLength()/slowest)*time.Second + time.Duration(len(task.GetParts()))*perPart
}

// claim takes a call off the pending ones. It returns nil if it is not there.
func (a *attendee) claim(task uint64) *call {
	a.mu.Lock()
	defer a.mu.Unlock()
	c := a.pending[task]
	delete(a.pending, task)
	return c
}

// attendee returns a node's stream, or nil.
func (m *Manager) attendee(node uint64) *attendee {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.attendees[node]
}

// order runs a task on a node.
func (m *Manager) order(node uint64, task *pb.Task) error {
	a := m.attendee(node)
	if a == nil || !m.table.Get(node).Connected {
		return errAbsent
	}
	_, err := a.do(task)
	return err
}
