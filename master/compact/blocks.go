package compact

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/blocks/repair"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

const (
	// A block that keeps losing bytes waits for this many quiet times at most. What
	// is left of it has not changed.
	maxDeferral = 2
	// minMerge tiny blocks are worth merging.
	minMerge = 8
	// maxCandidates bounds the blocks that are weighed together, maxSources those of one job.
	maxCandidates = 4096
	maxSources    = 256
)

var errEnough = errors.New("the job is full")

// candidate is a queued block that is worth rewriting, or that is tiny.
type candidate struct {
	ledger.Entry
	record *pb.BlockRecord
	live   uint64
}

func (b candidate) wasteful() bool { return repair.Wasteful(b.record, b.live) }

func (c *compactor) reclaimBlocks(ctx context.Context) error {
	var found []candidate
	err := c.walk(ledger.Wasteful().Index, func(page []ledger.Entry) error {
		more, err := c.weigh(page)
		if found = append(found, more...); err == nil && len(found) >= maxCandidates {
			found, err = nil, c.reclaim(ctx, found)
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.reclaim(ctx, found)
}

// weigh returns the candidates among queued blocks, and settles those that are fine.
func (c *compactor) weigh(page []ledger.Entry) (found []candidate, err error) {
	var due []candidate
	err = c.update(func(ns *namespace.Tx) {
		for _, entry := range page {
			b, stamp, now := ledger.Load(ns.KV, entry.ID), ledger.Stamp(entry.Number), time.Now()
			resting, _ := c.resting(entry.ID)
			switch {
			case b.GetUsed() == 0:
				c.settle(ns.KV, ledger.Wasteful(), entry)
			case resting || !repair.AtRest(b) || stamp.Quiet(now) < c.Quiet && stamp.Waited(now) < maxDeferral*c.Quiet:
				c.unfinished = true
			default:
				due = append(due, candidate{entry, b, b.Used})
			}
		}
	})
	if err != nil {
		return nil, err
	}
	for _, b := range due {
		if b.record.Shared {
			uses, err := c.survey([]candidate{b})
			if err != nil {
				return nil, err
			}
			b.live = lay(uses).length
		}
		if b.wasteful() || repair.Tiny(b.record) {
			found = append(found, b)
		} else if err := c.update(func(ns *namespace.Tx) { c.settle(ns.KV, ledger.Wasteful(), b.Entry) }); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (c *compactor) reclaim(ctx context.Context, found []candidate) error {
	suspect := func(id uint64) bool { _, suspect := c.resting(id); return suspect }
	for _, sources := range group(found, suspect) {
		j := job{replication: sources[0].record.Replication, frees: true}
		for _, b := range sources {
			j.subjects = append(j.subjects, b.ID)
		}
		var err error
		if j.uses, err = c.survey(sources); err != nil {
			return err
		}
		if err := c.rewrite(ctx, j); err != nil {
			return err
		}
	}
	return nil
}

// group sorts candidates into jobs, those with the fewest live bytes first. A
// suspect goes alone, which also lets the smallest through where disks are full.
func group(found []candidate, suspect func(id uint64) bool) (jobs [][]candidate) {
	slices.SortFunc(found, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(a.record.Replication, b.record.Replication), cmp.Compare(a.live, b.live))
	})
	var open []candidate
	var bytes uint64
	finish := func() {
		if len(open) >= minMerge || slices.ContainsFunc(open, candidate.wasteful) {
			jobs = append(jobs, open)
		}
		open, bytes = nil, 0
	}
	for _, b := range found {
		if suspect(b.ID) {
			jobs = append(jobs, []candidate{b})
			continue
		}
		if len(open) > 0 && (len(open) == maxSources || bytes+b.live > maxBytes || open[0].record.Replication != b.record.Replication) {
			finish()
		}
		open, bytes = append(open, b), bytes+b.live
	}
	finish()
	return jobs
}

// survey finds the uses of some blocks, or as many as fit a job.
func (c *compactor) survey(sources []candidate) (uses []use, err error) {
	wanted, files := map[uint64]bool{}, map[uint64]uint64{}
	for _, b := range sources {
		wanted[b.ID] = true
		err := c.walk(ledger.Files(b.ID), func(page []ledger.Entry) error {
			for _, file := range page {
				files[file.ID] += file.Number
			}
			if len(files) > maxUses {
				return errEnough
			}
			return nil
		})
		if err == errEnough {
			break
		} else if err != nil {
			return nil, err
		}
	}
	for inos, offset := slices.Sorted(maps.Keys(files)), uint64(0); len(inos) > 0 && len(uses) < maxUses && err == nil; {
		err = c.update(func(ns *namespace.Tx) {
			for work := 0; len(inos) > 0 && work < extentPage; work += extentPage / pageSize {
				ino := inos[0]
				n, _ := ns.Peek(ino)
				list, more := storedExtents(ns, n, offset)
				for _, e := range list {
					if offset = e.End(); wanted[e.Block] {
						uses = append(uses, use{ino, contentsOf(n), e})
						files[ino] -= min(files[ino], e.Length)
					}
				}
				if work += len(list); !more || files[ino] == 0 {
					inos, offset = inos[1:], 0
				}
			}
		})
	}
	return uses, err
}
