package blocks

import (
	"cmp"
	"slices"
	"time"

	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/blocks/nodes"
	"github.com/dfs/dfs/master/blocks/placement"
	"github.com/dfs/dfs/master/blocks/repair"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

const (
	// balanceTicks let the figures for free space catch up with a round of moves.
	balanceTicks = 4
	// A round looks at so many of the fullest nodes, and of the emptiest.
	balanceNodes = 16
	// balanceBlocks are looked at on each full node in a round.
	balanceBlocks = 32
)

// balancer is the state of rebalancing between its rounds.
type balancer struct {
	next time.Time
	// from is where to go on in each node's blocks.
	from map[uint64]uint64
}

// balance copies blocks from full nodes to empty ones while no repair is going
// on. The trimming of surplus copies completes each move.
func (d *mender) balance() error {
	due := time.Now().After(d.balancer.next)
	if idle := d.crew.idle() && d.pass.health == pb.BlockRecord_HEALTHY; !idle || due {
		d.balancer.next = time.Now().Add(balanceTicks * d.config.Tick)
		if idle {
			return d.balanceRound()
		}
	}
	return nil
}

func (d *mender) balanceRound() error {
	targets := d.targets()
	slices.SortFunc(targets, byFullness)
	emptiest := targets[:min(len(targets), balanceNodes)]
	holders := pick(d.table.All(), func(n nodes.Node) bool {
		return len(emptiest) > 0 && n.Connected && n.InService() && !n.Record.GetAhead() && placement.Uneven(n.Node, emptiest[0])
	})
	slices.SortFunc(holders, func(a, b placement.Node) int { return byFullness(b, a) })
	for _, from := range holders[:min(len(holders), balanceNodes)] {
		if err := d.relieve(from, emptiest); err != nil {
			return err
		}
	}
	return nil
}

func byFullness(a, b placement.Node) int { return cmp.Compare(a.Fullness(), b.Fullness()) }

// relieve starts moving some blocks off a node, and charges them to their targets.
func (d *mender) relieve(from placement.Node, targets []placement.Node) error {
	var page []ledger.Entry
	var records []*pb.BlockRecord
	err := d.update(func(tx kv.Txn) {
		page = ledger.Replicas(from.ID).Page(tx, d.balancer.from[from.ID], balanceBlocks)
		for _, entry := range page {
			records = append(records, ledger.Load(tx, entry.ID))
		}
	})
	if err != nil {
		return err
	}
	delete(d.balancer.from, from.ID)
	for i, b := range records {
		if to := slices.IndexFunc(targets, func(to placement.Node) bool { return repair.Movable(b, d.table, from, to) }); to >= 0 {
			if !d.startStep(page[i].ID, b, repair.Step{Copy: []uint64{targets[to].ID}}) {
				d.balancer.from[from.ID] = page[i].ID
				return nil
			}
			from.Free += b.Length
			targets[to].Free -= b.Length
		}
	}
	if len(page) == balanceBlocks {
		d.balancer.from[from.ID] = page[balanceBlocks-1].ID + 1
	}
	return nil
}
