package agent

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/dfs/dfs/internal/wake"
	"github.com/dfs/dfs/proto/pb"
)

// maxFences bounds the syncs that fences start at once.
const maxFences = 16

// stream is one attendance at one leader.
type stream struct {
	*Agent
	rpc pb.Nodes_AttendClient
	// prompt asks for a message to be sent.
	prompt wake.Signal
	fences chan struct{}
	report fullReport
	// composing maps each block that is being composed to a func() that stops that.
	composing sync.Map

	finishedMu sync.Mutex
	finished   []outcome
}

// outcome is a task that has ended.
type outcome struct {
	task *pb.Task
	err  error
}

// attend runs a stream until it fails. It returns only when its tasks have ended,
// so that none of them can cross what the next leader orders.
func (a *Agent) attend(ctx context.Context, leader pb.NodesClient, heard func()) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	defer a.attending.Store(false)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rpc, err := leader.Attend(ctx)
	if err != nil {
		return err
	}
	// After io.EOF it is Recv that has the reason.
	if err := rpc.Send(&pb.FromNode{Registration: a.registration()}); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	s := &stream{Agent: a, rpc: rpc, prompt: wake.NewSignal(), fences: make(chan struct{}, maxFences)}
	startSending := sync.OnceFunc(func() { workers.Go(func() { s.send(ctx) }) })
	for {
		message, err := rpc.Recv()
		if err != nil {
			return err
		}
		a.Masters.Learn(message.GetMasters())
		if roster := message.GetRoster(); roster != nil {
			a.Gate.Update(roster)
		}
		heard()
		if epoch := message.GetEpoch(); epoch != 0 {
			a.attending.Store(true)
			startSending()
			workers.Go(func() { a.adopt(epoch) })
		}
		if task := message.GetTask(); task != nil {
			workers.Go(func() { s.finish(task, s.run(ctx, task)) }) // The master bounds their number.
		} else {
			s.prompt.Raise()
		}
	}
}

func (s *stream) finish(task *pb.Task, err error) {
	s.finishedMu.Lock()
	s.finished = append(s.finished, outcome{task, err})
	s.finishedMu.Unlock()
	s.prompt.Raise()
}

// send is the only place that reads the state of replicas for the master, which
// is why a later message never describes an earlier state.
func (s *stream) send(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.prompt:
		}
		if s.rpc.Send(s.heartbeat()) != nil {
			return
		}
	}
}

func (s *stream) heartbeat() *pb.FromNode {
	s.finishedMu.Lock()
	finished := s.finished
	s.finished = nil
	s.finishedMu.Unlock()

	message := &pb.FromNode{Stats: s.Stats()}
	changed, gone := s.Store.Changes()
	for _, replica := range changed {
		s.report.include(replica.ID)
		message.Changes = append(message.Changes, describe(replica))
	}
	for _, id := range gone {
		message.Changes = append(message.Changes, &pb.ReplicaReport{Block: id, Gone: true})
	}
	for _, o := range finished {
		message.Results = append(message.Results, s.result(o))
	}
	return message
}
