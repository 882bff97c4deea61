// Package compact rewrites mostly dead blocks, tiny blocks and fragmented files,
// and brings stored bytes to their file's replication.
//
// Chunkds compose a new block from live bytes. Once it is on all their disks, the
// files are pointed at it wherever they still use the old bytes, and the block map
// deletes what is left unused. Two stored queues are all the state: an entry stays
// until a pass finds nothing to do for it, so work may be cut off at any point.
package compact

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/sirupsen/logrus"

	"github.com/dfs/dfs/internal/wake"
	"github.com/dfs/dfs/master/blocks"
	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/packet/link"
	"github.com/dfs/dfs/proto/pb"
)

const (
	// One transaction reads up to pageSize queue entries or inodes, or extentPage extents.
	pageSize   = 128
	extentPage = 1024
	// A new block is full at either of these.
	maxBytes = 64 << 20
	maxUses  = 32 << 10
	// maxSetbacks bounds the failures that are remembered, maxBackoff how often a wait doubles.
	maxSetbacks = 4096
	maxBackoff  = 8
)

// Blocks is the block map.
type Blocks interface {
	namespace.Blocks
	Queued() <-chan struct{}
	Compose(context.Context, blocks.Composition) (id uint64, err error)
	Reclaim(tx kv.Txn, owner uint64)
	Release(tx kv.Txn, owner, id uint64) error
	VisitStrays(context.Context, func(blocks.Stray) error) error
	Adopt(kv.Txn, blocks.Stray, blocks.Composition) error
	Gone(tx kv.Txn, id uint64) bool
	SetReplication(tx kv.Txn, id uint64, replication uint32)
}

// Config is what compaction runs on.
type Config struct {
	// Update runs a transaction under the master's mutex.
	Update func(func(kv.Txn) error) (index uint64, err error)
	Blocks Blocks
	// Read is as link.Pool's.
	Read func(context.Context, *pb.Location, []link.Range) ([]link.Miss, error)
	// Quiet is how long data is left alone after a change.
	Quiet time.Duration
	Log   logrus.FieldLogger
}

type compactor struct {
	Config
	// setbacks has the blocks and files whose last rewrite failed. Their ids differ.
	setbacks *simplelru.LRU[uint64, setback]
	// unfinished says that this pass leaves work for another.
	unfinished    bool
	salvageFailed bool
}

type setback struct {
	count int
	until time.Time
}

// Run compacts until ctx ends. With nothing to do it sets no timer.
func Run(ctx context.Context, config Config) {
	setbacks, _ := simplelru.NewLRU[uint64, setback](maxSetbacks, nil) // Only a bad size fails.
	c := &compactor{Config: config, setbacks: setbacks}
	for failure := error(nil); wake.Sleep(ctx, c.period()) == nil; {
		if failure != nil { // Not before now, since most failures are the end of the reign.
			c.Log.WithError(failure).Warn("compaction failed and starts again")
		}
		if failure = c.pass(ctx); failure == nil && !c.unfinished {
			select {
			case <-ctx.Done():
			case <-c.Blocks.Queued():
			}
		}
	}
}

func (c *compactor) period() time.Duration { return c.Quiet / 4 }

func (c *compactor) pass(ctx context.Context) error {
	c.unfinished = false
	c.salvage(ctx)
	if err := c.release(); err != nil { // What an earlier leader left.
		return err
	}
	// Files come first, since rewriting them empties blocks.
	if err := c.tidyFiles(ctx); err != nil {
		return err
	}
	return c.reclaimBlocks(ctx)
}

func (c *compactor) update(step func(*namespace.Tx)) error {
	_, err := c.Update(func(tx kv.Txn) error {
		ns := &namespace.Tx{KV: tx, Blocks: c.Blocks}
		step(ns)
		ns.Finish()
		return nil
	})
	return err
}

func (c *compactor) release() error {
	return c.update(func(ns *namespace.Tx) { c.Blocks.Reclaim(ns.KV, blocks.Composer) })
}

// walk visits the entries of an index outside any transaction, until visit fails.
func (c *compactor) walk(index ledger.Index, visit func([]ledger.Entry) error) error {
	for from := uint64(0); ; {
		var page []ledger.Entry
		if err := c.update(func(ns *namespace.Tx) { page = index.Page(ns.KV, from, pageSize) }); err != nil || len(page) == 0 {
			return err
		}
		if err := visit(page); err != nil || len(page) < pageSize {
			return err
		}
		from = page[pageSize-1].ID + 1
	}
}

// settle takes an entry that needs nothing off its queue.
func (c *compactor) settle(tx kv.Txn, queue ledger.Queue, entry ledger.Entry) {
	if !queue.Settle(tx, entry) {
		c.unfinished = true
	}
}

// resting reports whether a block or file must wait after a failure, and whether
// it has failed so often that it should not drag others along.
func (c *compactor) resting(id uint64) (resting, suspect bool) {
	s, _ := c.setbacks.Peek(id)
	return time.Now().Before(s.until), s.count > 1
}

// job is the bytes for one new block.
type job struct {
	// subjects are the blocks or files that it is for.
	subjects    []uint64
	uses        []use
	replication uint32
	frees       bool
}

// rewrite does a job, and then rests for as long as that took. It fails only if the
// master does; a job that fails is tried again in a later pass.
func (c *compactor) rewrite(ctx context.Context, j job) error {
	if len(j.uses) == 0 {
		return nil
	}
	c.unfinished = true
	started, l := time.Now(), lay(j.uses)
	header, err := encodeHeader(&pb.Manifest{Replication: j.replication, Shared: l.shared, Origins: l.origins})
	if err != nil {
		return err
	}
	id, err := c.Blocks.Compose(ctx, blocks.Composition{Header: header, Parts: l.parts, Replication: j.replication, Shared: l.shared, Frees: j.frees})
	if err == nil {
		err = c.swap(id, uint64(len(header)), l.moves)
	}
	if err := c.release(); err != nil {
		return err
	}
	c.record(j, err)
	return wake.Sleep(ctx, min(time.Since(started), c.period()))
}

func (c *compactor) swap(id, header uint64, moves []namespace.Move) error {
	for i := range moves {
		moves[i].Block, moves[i].Offset = id, header+moves[i].Offset
	}
	for sound := true; len(moves) > 0; {
		err := c.update(func(ns *namespace.Tx) {
			b := ledger.Load(ns.KV, id)
			if sound = b.GetOwner() == blocks.Composer && b.GetHealth() != pb.BlockRecord_MISSING; sound {
				moves = ns.Relocate(moves)
			}
		})
		if err != nil {
			return err
		}
		if !sound {
			return blocks.ErrOvertaken
		}
	}
	return nil
}

func (c *compactor) record(j job, err error) {
	worst := 0
	for _, id := range j.subjects {
		s, _ := c.setbacks.Peek(id)
		switch {
		case err == nil:
			c.setbacks.Remove(id)
		case errors.Is(err, blocks.ErrNoRoom): // It is not to blame, but is not surveyed in every pass.
			c.setbacks.Add(id, setback{s.count, time.Now().Add(c.Quiet)})
		default:
			c.setbacks.Add(id, setback{s.count + 1, time.Now().Add(c.period() << min(s.count, maxBackoff))})
			worst = max(worst, s.count+1)
		}
	}
	if worst > 2 {
		c.Log.WithError(err).Warn("some data cannot be compacted, and will be tried again")
	}
}
