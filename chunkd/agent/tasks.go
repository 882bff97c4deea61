package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dfs/dfs/chunkd/store"
	"github.com/dfs/dfs/chunkd/transfer"
	"github.com/dfs/dfs/proto/pb"
)

func (s *stream) run(ctx context.Context, task *pb.Task) error {
	switch task.GetKind() {
	case pb.Task_LIST:
		return nil // The page is made when it is sent.
	case pb.Task_FENCE:
		return s.fence(ctx, task.GetBlock())
	case pb.Task_COPY:
		return s.Transfers.Fetch(ctx, task.GetBlock(), task.GetLength())
	case pb.Task_COMPOSE:
		return s.compose(ctx, task)
	case pb.Task_VERIFY:
		return s.Transfers.Verify(ctx, task.GetBlock().GetId())
	case pb.Task_DELETE:
		return s.delete(ctx, task.GetDoomed())
	}
	return fmt.Errorf("unknown task %v", task.GetKind())
}

// fence cuts nothing: bytes above the sealed length do no harm, and a master on
// old metadata must not be able to destroy them.
func (s *stream) fence(ctx context.Context, block *pb.Block) error {
	select {
	case s.fences <- struct{}{}:
		defer func() { <-s.fences }()
	case <-ctx.Done():
		return ctx.Err()
	}
	_, err := s.Store.Seal(block.GetId(), block.GetStamp())
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, store.ErrStale) {
		return nil // Either way it takes no appends.
	}
	return err
}

func (s *stream) compose(ctx context.Context, task *pb.Task) error {
	sources := map[uint64]*pb.Block{}
	for _, block := range task.GetSources() {
		sources[block.GetId()] = block
	}
	parts := []transfer.Part{{Literal: task.GetHeader(), Length: uint64(len(task.GetHeader()))}}
	for _, part := range task.GetParts() {
		parts = append(parts, transfer.Part{Block: sources[part.GetBlock()], Offset: part.GetOffset(), Length: part.GetLength()})
	}
	id := task.GetBlock().GetId()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ended := make(chan struct{})
	defer close(ended)
	s.composing.Store(id, func() { cancel(); <-ended })
	defer s.composing.Delete(id)
	return s.Transfers.Compose(ctx, id, task.GetBlock().GetStamp(), parts)
}

func (s *stream) delete(ctx context.Context, blocks []uint64) (failure error) {
	for _, id := range blocks {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		// A replica that appeared after its deletion would be unknown, and kept for ever.
		if stop, ok := s.composing.Load(id); ok {
			stop.(func())()
		}
		if err := s.Store.Delete(id); err != nil {
			failure = err
		}
	}
	return failure
}

func (s *stream) result(o outcome) *pb.TaskResult {
	result := &pb.TaskResult{Id: o.task.GetId()}
	if o.err != nil {
		result.Error = strings.ToValidUTF8(o.err.Error(), "?") // It may quote a path.
	}
	switch o.task.GetKind() {
	case pb.Task_LIST:
		s.report.nextPage(s.Store, result)
	case pb.Task_DELETE:
		for _, id := range o.task.GetDoomed() {
			result.Replicas = append(result.Replicas, s.current(id))
		}
	default:
		result.Replicas = append(result.Replicas, s.current(o.task.GetBlock().GetId()))
	}
	return result
}

func (s *stream) current(id uint64) *pb.ReplicaReport {
	if replica, ok := s.Store.Get(id); ok {
		return describe(replica)
	}
	return &pb.ReplicaReport{Block: id, Gone: true}
}

func describe(r store.Replica) *pb.ReplicaReport {
	return &pb.ReplicaReport{Block: r.ID, Length: r.Length, Synced: r.Synced, Closed: r.Finalized, Corrupt: r.Corrupt}
}
