package fsck

import (
	"slices"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/blocks/repair"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

// maxTallies bounds memory: all names are scanned once for so many inodes.
const maxTallies = 1 << 20

// tally counts the names of an inode. Whatever changes them also changes its ctime.
type tally struct {
	ctime        int64
	links, names uint32
}

func tallyOf(n *pb.Inode) tally {
	if posix.IsDir(n) {
		return tally{ctime: n.Ctime, links: min(n.Nlink, 1)}
	}
	return tally{ctime: n.Ctime, links: n.Nlink}
}

// checkInodes checks link counts, and the files that are unlinked but still stored.
func (c *checker) checkInodes() {
	tallies := map[uint64]tally{}
	var unlinked []uint64
	c.scanAll(kv.Inodes.Key(), func(ns *namespace.Tx, key, value []byte) {
		switch n := new(pb.Inode); {
		case !kv.Decode(ns.KV, key, value, n) || n.Ino == posix.RootIno || posix.IsShadow(n.Ino):
		case n.Nlink > 0:
			tallies[n.Ino] = tallyOf(n)
		case posix.IsRegular(n):
			unlinked = append(unlinked, n.Ino)
		}
	}, func() {
		for _, ino := range unlinked {
			// Its replicas are left out: nobody could act on an alarm about a deleted file.
			c.confirm("", ino, func() findings {
				return slices.DeleteFunc(c.checkFile(ino), func(f finding) bool { return f.kind != pb.Problem_INCONSISTENT })
			})
		}
		if unlinked = nil; len(tallies) >= maxTallies {
			c.checkLinks(tallies)
			clear(tallies)
		}
	})
	c.checkLinks(tallies)
}

func (c *checker) checkLinks(tallies map[uint64]tally) {
	for round := 0; round <= repeats && len(tallies) > 0; round++ {
		for ino, t := range tallies {
			t.names = 0
			tallies[ino] = t
		}
		c.scanAll(kv.Names.Key(), func(ns *namespace.Tx, key, value []byte) {
			var e pb.Entry
			kv.Decode(ns.KV, key, value, &e)
			if t, ok := tallies[e.Ino]; ok {
				t.names++
				tallies[e.Ino] = t
			}
		}, func() {})
		for ino, t := range tallies {
			if t.names == t.links || !c.stillHas(ino, t) {
				delete(tallies, ino)
			}
		}
	}
	for ino, t := range tallies {
		var found findings
		found.add(pb.Problem_INCONSISTENT, "it should have %d names, and has %d", t.links, t.names)
		c.note("", ino, found)
		c.proceed()
	}
}

func (c *checker) stillHas(ino uint64, t tally) bool {
	n := c.inode(ino)
	return n != nil && tallyOf(n) == tally{ctime: t.ctime, links: t.links}
}

func (c *checker) checkBlocks() {
	for from, more := uint64(0), true; more; {
		var ids []uint64
		c.step(func(ns *namespace.Tx) { ids = ledger.IDs(ns.KV, from, pageSize) })
		for _, id := range ids {
			c.confirm("", 0, func() findings { return c.checkBlock(id) })
			from = id + 1
		}
		more = len(ids) == pageSize
	}
}

// checkBlock compares a block with the indexes of its files and replicas.
func (c *checker) checkBlock(id uint64) (found findings) {
	var first, b *pb.BlockRecord
	var used uint64
	for from, more := uint64(0), true; more; {
		var page []ledger.Entry
		c.step(func(ns *namespace.Tx) {
			if b, page = ledger.Load(ns.KV, id), ledger.Files(id).Page(ns.KV, from, pageSize); from == 0 && b != nil {
				first = b
				checkIndexes(&found, ns.KV, id, b)
			}
			for _, file := range page {
				n, err := ns.Peek(file.ID)
				uses := err == nil && (n.Spilled || slices.ContainsFunc(n.Extents, func(e *pb.Extent) bool { return e.Block == id }))
				found.expect(uses, "block %d is kept for inode %d, which does not use it", id, file.ID)
				used, from = used+file.Number, file.ID+1
			}
		})
		more = len(page) == pageSize
	}
	if b != nil && b.Used == first.GetUsed() {
		found.expect(used == b.Used, "block %d records %d bytes in use, and its files %d", id, b.Used, used)
	}
	return found
}

func checkIndexes(found *findings, tx kv.Txn, id uint64, b *pb.BlockRecord) {
	found.expect(!repair.Unused(b) || ledger.Garbage().Has(tx, id), "block %d is unused, but not due for deletion", id)
	found.expect(b.Owner == 0 || ledger.Owned(b.Owner).Has(tx, id), "block %d is not among its owner's", id)
	found.expect(b.Health == pb.BlockRecord_HEALTHY || ledger.Ailing(b.Health).Has(tx, id), "block %d is not queued for repair", id)
	for _, r := range b.Replicas {
		found.expect(ledger.Replicas(r.Node).Has(tx, id), "block %d is not among those of chunkd %016x", id, r.Node)
	}
}
