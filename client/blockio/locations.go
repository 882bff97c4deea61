package blockio

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"

	"github.com/dfs/dfs/proto/pb"
)

const (
	cachedBlocks    = 1 << 16
	parallelLocates = 16
)

// locations caches the replicas of blocks, best first. Its slices never change.
type locations struct {
	*lru.Cache[uint64, []*pb.Location]
}

func newLocations() *locations {
	cache, _ := lru.New[uint64, []*pb.Location](cachedBlocks) // fails only for a size below one
	return &locations{cache}
}

func (l *locations) learn(block *pb.Block) {
	if len(block.GetReplicas()) == 0 {
		l.Remove(block.GetId())
	} else {
		l.Add(block.GetId(), slices.Clone(block.GetReplicas()))
	}
}

// demote makes a node the last choice for a block.
func (l *locations) demote(block, node uint64) {
	replicas, _ := l.Peek(block)
	if i := slices.IndexFunc(replicas, func(at *pb.Location) bool { return at.GetNode() == node }); i >= 0 {
		l.Add(block, slices.Concat(replicas[:i], replicas[i+1:], replicas[i:i+1]))
	}
}

// Learn notes the locations of blocks, which saves asking the master for them.
func (io *IO) Learn(blocks []*pb.Block) {
	for _, block := range blocks {
		io.locations.learn(block)
	}
}

// locate asks the master for the replicas of the wants that have none.
func (io *IO) locate(ctx context.Context, wants []want) error {
	var blocks []uint64
	for _, w := range wants {
		if w.replicas == nil {
			blocks = append(blocks, w.Block)
		}
	}
	if blocks == nil {
		return nil
	}
	slices.Sort(blocks)
	found, err := io.askMaster(ctx, slices.Compact(blocks))
	if err != nil {
		return err
	}
	for i := range wants {
		if w := &wants[i]; w.replicas == nil {
			w.replicas = found[w.Block]
		}
	}
	return nil
}

func (io *IO) askMaster(ctx context.Context, blocks []uint64) (map[uint64][]*pb.Location, error) {
	var mu sync.Mutex
	found := map[uint64][]*pb.Location{}
	call, cancel := io.bind(ctx)
	defer cancel()
	group, call := errgroup.WithContext(call)
	group.SetLimit(parallelLocates)
	for _, id := range blocks {
		group.Go(func() error {
			block, err := io.cfg.Master.Locate(call, id)
			if errors.Is(err, syscall.ENOENT) {
				io.locations.Remove(id)
				err = ErrGone
			}
			if err != nil {
				return fmt.Errorf("locate block %d: %w", id, err)
			}
			io.locations.learn(block)
			mu.Lock()
			defer mu.Unlock()
			found[id] = block.GetReplicas()
			return nil
		})
	}
	err := group.Wait()
	if cause := io.interrupted(ctx); cause != nil {
		return nil, cause
	}
	return found, err
}

// bind returns a context that also ends when the IO is closed.
func (io *IO) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(io.life, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
