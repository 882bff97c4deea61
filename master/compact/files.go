package compact

import (
	"context"
	"time"

	"github.com/dfs/dfs/internal/extent"
	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/blocks/repair"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

// storedExtents reads a page of a file, which is nil if it is gone.
func storedExtents(ns *namespace.Tx, n *pb.Inode, offset uint64) (list []extent.Extent, more bool) {
	if n == nil {
		return nil, false
	}
	return ns.StoredExtents(n, offset, extentPage)
}

// tidier gathers the extents of files into a job, so that small files share a block.
type tidier struct {
	*compactor
	job   job
	bytes uint64
}

func (c *compactor) tidyFiles(ctx context.Context) error {
	t := &tidier{compactor: c}
	err := c.walk(ledger.Untidy().Index, func(page []ledger.Entry) error {
		for _, entry := range page {
			if err := t.tidy(ctx, entry); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return t.flush(ctx)
}

func (t *tidier) flush(ctx context.Context) error {
	j := t.job
	t.job, t.bytes = job{}, 0
	return t.rewrite(ctx, j)
}

func (t *tidier) add(ctx context.Context, u use, replication uint32) error {
	if t.job.replication != replication || t.bytes+u.Length > maxBytes || len(t.job.uses) == maxUses {
		if err := t.flush(ctx); err != nil {
			return err
		}
	}
	j := &t.job
	if len(j.uses) == 0 || j.uses[len(j.uses)-1].ino != u.ino {
		j.subjects = append(j.subjects, u.ino)
	}
	j.uses, j.replication, t.bytes = append(j.uses, u), replication, t.bytes+u.Length
	return nil
}

func (t *tidier) tidy(ctx context.Context, entry ledger.Entry) error {
	resting, suspect := t.resting(entry.ID)
	if resting || ledger.Stamp(entry.Number).Quiet(time.Now()) < t.Quiet {
		t.unfinished = true
		return nil
	}
	if suspect {
		if err := t.flush(ctx); err != nil {
			return err
		}
	}
	tidy, err := t.tidyPages(ctx, entry)
	switch {
	case err != nil:
		return err
	case tidy:
		return t.update(func(ns *namespace.Tx) { t.settle(ns.KV, ledger.Untidy(), entry) })
	}
	if t.unfinished = true; suspect {
		return t.flush(ctx)
	}
	return nil
}

// tidyPages reports whether the file needed nothing. It stops if the file changes.
func (t *tidier) tidyPages(ctx context.Context, entry ledger.Entry) (tidy bool, err error) {
	tidy = true
	for p := (filePage{more: true}); p.more; {
		touched := false
		err := t.update(func(ns *namespace.Tx) {
			touched = ledger.Untidy().Get(ns.KV, entry.ID) != entry.Number
			p = examine(ns, entry.ID, p.end)
		})
		if err != nil || touched {
			return false, err
		}
		tidy = tidy && !p.waits && len(p.rewrite) == 0
		for _, block := range p.recount {
			if err := t.recount(block); err != nil {
				return false, err
			}
		}
		for _, e := range p.rewrite {
			if err := t.add(ctx, use{entry.ID, p.contents, e}, p.replication); err != nil {
				return false, err
			}
		}
	}
	return tidy, nil
}

// filePage is what a page of a file's extents needs.
type filePage struct {
	end         uint64
	contents    contents
	more        bool
	replication uint32
	rewrite     []extent.Extent
	// recount has the blocks whose replication is to change in place.
	recount []uint64
	// waits says that some of the work is in blocks that are not at rest.
	waits bool
}

// examine leaves the bytes of shared blocks where they are, or every clone of a
// file would get a copy of its own.
func examine(ns *namespace.Tx, ino, offset uint64) (p filePage) {
	n, _ := ns.Peek(ino)
	list, more := storedExtents(ns, n, offset)
	p.more, p.contents, p.replication = more, contentsOf(n), n.GetReplication()
	records, misplaced := map[uint64]*pb.BlockRecord{}, map[uint64]bool{}
	for _, e := range list {
		if p.end = e.End(); records[e.Block] != nil {
			continue
		}
		b := ledger.Load(ns.KV, e.Block)
		switch records[e.Block] = b; {
		case b == nil || b.Replication == n.Replication:
		case b.Owner == 0 && (b.Shared || ledger.Files(e.Block).Get(ns.KV, ino) == b.Used):
			p.recount = append(p.recount, e.Block)
		default:
			misplaced[e.Block] = true
		}
	}
	fragmented := fragments(list, func(e extent.Extent) bool { return !records[e.Block].GetShared() })
	for i, e := range list {
		if fragmented[i] || misplaced[e.Block] {
			p.rewrite = append(p.rewrite, e)
			p.waits = p.waits || !repair.AtRest(records[e.Block])
		}
	}
	if p.waits { // Rewriting a run in pieces would take many rounds.
		p.rewrite = nil
	}
	return p
}

// recount gives a block the highest replication among its files.
func (c *compactor) recount(block uint64) error {
	var most uint32
	err := c.walk(ledger.Files(block), func(page []ledger.Entry) error {
		return c.update(func(ns *namespace.Tx) {
			for _, file := range page {
				n, _ := ns.Peek(file.ID)
				most = max(most, n.GetReplication())
			}
		})
	})
	if err != nil || most == 0 {
		return err
	}
	return c.update(func(ns *namespace.Tx) { c.Blocks.SetReplication(ns.KV, block, most) })
}
