package blocks

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dfs/dfs/internal/wake"
	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/blocks/repair"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

const (
	// maxScheduled bounds the blocks that have a time of their own. A pass finds the rest.
	maxScheduled = 4096
	// sweepBatches is how far a sweep gets ahead of repair, so that repair starts
	// with the most endangered blocks.
	sweepBatches = 64
	// restTicks separate passes when nothing calls for one.
	restTicks = 60
)

// mender finds the blocks that need repair. The store's index of ailing blocks is
// its whole queue, which it walks in passes, most urgent health first. What it
// keeps in memory only makes it prompt.
type mender struct {
	*Manager
	wake wake.Signal
	crew *crew
	// sweeping says that the store may hold sweeps, again that a pass is called for.
	sweeping, again atomic.Bool

	// These belong to run.
	pass     pass
	balancer balancer

	mu  sync.Mutex
	due map[uint64]time.Time
}

// pass is a position in the index of ailing blocks.
type pass struct {
	// health is HEALTHY between passes.
	health  pb.BlockRecord_Health
	from    uint64
	visited int
	// next is when the next pass starts by itself.
	next time.Time
}

func newMender(m *Manager) *mender {
	d := &mender{Manager: m, wake: wake.NewSignal(), crew: newCrew(), due: map[uint64]time.Time{}}
	d.balancer.from = map[uint64]uint64{}
	d.sweeping.Store(true)
	return d
}

// schedule has a block looked at after a delay, or sooner.
func (d *mender) schedule(block uint64, delay time.Duration) {
	at := time.Now().Add(delay)
	d.mu.Lock()
	defer d.mu.Unlock()
	if old, ok := d.due[block]; ok && at.Before(old) || !ok && len(d.due) < maxScheduled {
		d.due[block] = at
	} else if !ok {
		d.again.Store(true)
	}
	if delay == 0 {
		d.wake.Raise()
	}
}

// revisit calls for a pass, because blocks that were stuck may no longer be.
func (d *mender) revisit() {
	d.again.Store(true)
	d.wake.Raise()
}

// sweepNode has every block on a node assessed again.
func (d *mender) sweepNode(tx kv.Txn, node uint64) {
	ledger.Sweeps().Set(tx, node, 0)
	d.sweeping.Store(true)
	d.wake.Raise()
}

func (d *mender) run(ctx context.Context) error {
	defer d.crew.wait()
	for {
		if err := d.wake.Wait(ctx); err != nil {
			return err
		}
		for _, work := range []func() error{d.sweep, d.advancePass, d.treatDue, d.balance} {
			if err := work(); err != nil {
				d.again.Store(true)
				d.sweeping.Store(true)
				return err
			}
		}
	}
}

func (d *mender) sweep() error {
	if !d.sweeping.Swap(false) {
		return nil
	}
	d.pass = pass{health: pb.BlockRecord_MISSING}
	for range sweepBatches {
		var more bool
		if err := d.update(func(tx kv.Txn) { more = d.sweepBatch(tx) }); err != nil || !more {
			return err
		}
	}
	d.sweeping.Store(true)
	d.wake.Raise()
	return nil
}

// sweepBatch does one step of the first sweep, and reports whether there was one.
func (d *mender) sweepBatch(tx kv.Txn) bool {
	sweeps := ledger.Sweeps().Page(tx, 0, 1)
	if len(sweeps) == 0 {
		return false
	}
	node := sweeps[0].ID
	removed := d.table.Get(node).Record.GetRemoved()
	page := ledger.Replicas(node).Page(tx, sweeps[0].Number, batch)
	for _, entry := range page {
		if b := ledger.Load(tx, entry.ID); b != nil {
			if removed {
				ledger.DropReplica(b, node)
			}
			b.Health = repair.Assess(b, d.table)
			ledger.Store(tx, entry.ID, b)
		}
	}
	if len(page) == batch {
		ledger.Sweeps().Set(tx, node, page[batch-1].ID+1)
	} else {
		ledger.Sweeps().Delete(tx, node)
	}
	return true
}

// advancePass treats one batch. It stays at a block whose chunkds are busy, so
// that less urgent blocks do not take their turn.
func (d *mender) advancePass() error {
	p := &d.pass
	if p.health == pb.BlockRecord_HEALTHY {
		if !d.again.Swap(false) && time.Now().Before(p.next) {
			return nil
		}
		*p = pass{health: pb.BlockRecord_MISSING}
	}
	var page []ledger.Entry
	err := d.update(func(tx kv.Txn) {
		if ledger.Totals(tx)[p.health] > 0 {
			page = ledger.Ailing(p.health).Page(tx, p.from, batch)
		}
	})
	if err != nil {
		return err
	}
	targets := sync.OnceValue(d.targets)
	for _, entry := range page {
		if !d.resting(entry.ID) {
			if busy, err := d.treat(entry.ID, targets); busy || err != nil {
				return err
			}
		}
		p.from = entry.ID + 1
		p.visited++
	}
	if len(page) < batch {
		p.health, p.from = p.health+1, 0
	}
	if p.health > pb.BlockRecord_UNSETTLED {
		// Millions of blocks that cannot be helped must not keep the master busy.
		*p = pass{next: time.Now().Add(restTicks*d.config.Tick + time.Duration(p.visited)*time.Millisecond)}
	}
	d.wake.Raise()
	return nil
}

// resting reports whether a block is scheduled for later.
func (d *mender) resting(block uint64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.due[block].After(time.Now())
}

func (d *mender) treatDue() error {
	targets := sync.OnceValue(d.targets)
	for _, block := range d.takeDue() {
		busy, err := d.treat(block, targets)
		if err != nil {
			return err
		}
		if busy {
			d.again.Store(true)
		}
	}
	return nil
}

// takeDue leaves blocks that are in repair for when their step ends: what changed
// meanwhile must not wait out the back-off of a step that it made fail.
func (d *mender) takeDue() (blocks []uint64) {
	now := time.Now()
	d.mu.Lock()
	defer d.mu.Unlock()
	for block, at := range d.due {
		if !at.After(now) && !d.crew.has(block) {
			blocks = append(blocks, block)
			delete(d.due, block)
		}
	}
	slices.Sort(blocks)
	return blocks
}
