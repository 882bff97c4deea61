package fsck

import (
	"maps"
	"slices"
	"time"

	"github.com/dfs/dfs/internal/extent"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/packet/link"
	"github.com/dfs/dfs/proto/pb"
)

// Patience is how long a chunkd may take over a read.
const Patience = 10 * time.Second

// fileCheck is one pass over the extents of a file.
type fileCheck struct {
	findings
	first *pb.Inode
	end   uint64
	// used has the bytes of each block by the extents, recorded those by the block map.
	used, recorded map[uint64]uint64
}

func (c *checker) checkFile(ino uint64) findings {
	f := &fileCheck{used: map[uint64]uint64{}, recorded: map[uint64]uint64{}}
	for more := true; more; {
		var list []extent.Extent
		var n *pb.Inode
		copies := map[uint64][]*pb.Location{}
		c.step(func(ns *namespace.Tx) {
			if n, _ = ns.Peek(ino); n != nil {
				list, more = ns.StoredExtents(n, f.end, pageSize)
				c.checkExtents(ns, f, n, list, copies)
			}
		})
		if n == nil {
			return nil
		}
		if c.Read != nil {
			c.readCopies(&f.findings, list, copies)
		}
	}
	// A file in a snapshot is accounted under the live file and its shadows.
	if sums := f.checkSums(); len(sums) > 0 && !posix.Frozen(ino) && c.unchanged(f.first) {
		return append(f.findings, sums...)
	}
	return f.findings
}

// checkExtents checks a page of extents, and notes where their blocks are.
func (c *checker) checkExtents(ns *namespace.Tx, f *fileCheck, n *pb.Inode, list []extent.Extent, copies map[uint64][]*pb.Location) {
	if f.first == nil {
		f.first = n
	}
	records := map[uint64]*pb.BlockRecord{}
	for i, e := range list {
		b, seen := records[e.Block]
		if !seen {
			b = ledger.Load(ns.KV, e.Block)
			records[e.Block], f.recorded[e.Block] = b, ledger.Files(e.Block).Get(ns.KV, n.Ino)
			copies[e.Block] = c.checkCopies(&f.findings, e.Block, b)
		}
		// Between pages, extents may have merged.
		f.expect(e.Length > 0 && (i == 0 || e.Offset >= f.end), "the extent at %d is empty, or overlaps another", e.Offset)
		f.expect(e.End() <= n.Size || n.Trimming, "it has extents beyond its size")
		f.expect(b == nil || e.BlockEnd() <= b.Committed, "it uses bytes of block %d that were never committed", e.Block)
		f.used[e.Block] += e.Clip(f.end, e.End()).Length
		f.end = e.End()
	}
}

func (c *checker) checkCopies(found *findings, id uint64, b *pb.BlockRecord) []*pb.Location {
	if b == nil {
		found.add(pb.Problem_MISSING, "block %d does not exist", id)
		return nil
	}
	copies := c.Copies(b)
	if len(copies) == 0 {
		found.add(pb.Problem_MISSING, "block %d has no whole copy on a live chunkd", id)
	} else if len(copies) < int(b.Replication) {
		found.add(pb.Problem_UNDER_REPLICATED, "block %d has %d of %d copies", id, len(copies), b.Replication)
	}
	return copies
}

func (f *fileCheck) checkSums() (found findings) {
	var total uint64
	for _, block := range slices.Sorted(maps.Keys(f.used)) {
		total += f.used[block]
		found.expect(f.used[block] == f.recorded[block], "it uses %d bytes of block %d, which records %d", f.used[block], block, f.recorded[block])
	}
	found.expect(total == f.first.Allocated, "its extents cover %d bytes, and it records %d", total, f.first.Allocated)
	return found
}

// readCopies reads extents from each of their replicas, a buffer at a time.
func (c *checker) readCopies(found *findings, list []extent.Extent, copies map[uint64][]*pb.Location) {
	if c.buffer == nil {
		c.buffer = make([]byte, packet.MaxData)
	}
	ranges := map[uint64][]link.Range{}
	for _, e := range list {
		for e.Length > 0 {
			// All ranges share the buffer, since only their checksums matter.
			head, _ := link.Range{Block: e.Block, Offset: e.BlockOffset, Buf: c.buffer[:min(e.Length, packet.MaxData)]}.Cut()
			ranges[e.Block] = append(ranges[e.Block], head)
			e = e.Clip(e.Offset+uint64(len(head.Buf)), e.End())
		}
	}
	for _, block := range slices.Sorted(maps.Keys(ranges)) {
		for _, at := range copies[block] {
			c.readCopy(found, at, ranges[block])
		}
	}
}

func (c *checker) readCopy(found *findings, at *pb.Location, ranges []link.Range) {
	const spansPerRead = 32
	for batch := range slices.Chunk(ranges, spansPerRead) {
		if !c.proceed() {
			return
		}
		switch misses, err := c.Read(c.ctx, at, batch); {
		case err != nil:
			found.add(pb.Problem_BAD_REPLICA, "block %d at %q: the chunkd does not answer", batch[0].Block, at.Address)
			return
		case len(misses) > 0:
			found.add(pb.Problem_BAD_REPLICA, "block %d at %q: %v", batch[0].Block, at.Address, misses[0].Status)
			return
		}
	}
}
