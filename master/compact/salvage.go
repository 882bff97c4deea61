package compact

import (
	"context"
	"errors"
	"fmt"

	"github.com/dfs/dfs/internal/extent"
	"github.com/dfs/dfs/master/blocks"
	"github.com/dfs/dfs/master/history"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/packet/link"
	"github.com/dfs/dfs/proto/pb"
)

// errNoHeader is not worth another try: other replicas may do better.
var errNoHeader = errors.New("the replica has no intact header")

// salvage is for a master on restored metadata, whose files use blocks that
// compaction has since replaced. It points them at the blocks that took over.
//
// A header names each file's data version, which stands for its contents. So it
// does not matter how often the bytes have moved, and the bytes of a file that has
// changed are never mistaken for its old ones. Nor does it matter whether the file
// or one of its shadows had them, then or now.
func (c *compactor) salvage(ctx context.Context) {
	err := c.Blocks.VisitStrays(ctx, func(s blocks.Stray) error {
		if err := c.salvageFrom(ctx, s); !errors.Is(err, errNoHeader) {
			return err
		}
		return nil
	})
	if err != nil && !c.salvageFailed && ctx.Err() == nil {
		c.Log.WithError(err).Warn("cannot look for moved bytes in unknown blocks; still trying")
	}
	c.salvageFailed = err != nil
	c.unfinished = c.unfinished || c.salvageFailed
}

func (c *compactor) salvageFrom(ctx context.Context, s blocks.Stray) error {
	header, err := c.readHeader(ctx, s)
	if err != nil {
		return err
	}
	manifest, err := decodeHeader(header)
	if err != nil {
		return errNoHeader
	}
	moves, err := c.findMoves(manifest.Origins, s.Length-uint64(len(header)))
	if err != nil || len(moves) == 0 {
		return err
	}
	composition := blocks.Composition{Header: header, Replication: manifest.Replication, Shared: manifest.Shared}
	if _, err := c.Update(func(tx kv.Txn) error { return c.Blocks.Adopt(tx, s, composition) }); err != nil {
		return err
	}
	if err := c.swap(s.Block, uint64(len(header)), moves); err != nil {
		return err
	}
	c.Log.WithField("block", s.Block).Infof("found %d extents that compaction moved after this metadata was saved", len(moves))
	return c.update(func(ns *namespace.Tx) { _ = c.Blocks.Release(ns.KV, blocks.Composer, s.Block) }) // It never fails.
}

func (c *compactor) readHeader(ctx context.Context, s blocks.Stray) ([]byte, error) {
	first, err := c.readStart(ctx, s, packet.ChunkSize)
	if err != nil {
		return nil, err
	}
	if size := headerSize(first); size > 0 {
		return c.readStart(ctx, s, size)
	}
	return nil, errNoHeader
}

func (c *compactor) readStart(ctx context.Context, s blocks.Stray, length uint64) ([]byte, error) {
	data := make([]byte, length)
	for head, rest := (link.Range{Block: s.Block, Buf: data}).Cut(); len(head.Buf) > 0; head, rest = rest.Cut() {
		misses, err := c.Read(ctx, s.At, []link.Range{head})
		if err != nil {
			return nil, fmt.Errorf("block %d: %w", s.Block, err)
		}
		if len(misses) > 0 {
			return nil, errNoHeader
		}
	}
	return data, nil
}

// findMoves returns the extents whose blocks are gone, and whose bytes are among
// the first length that the origins describe.
func (c *compactor) findMoves(origins []*pb.Origin, length uint64) (moves []namespace.Move, err error) {
	var holders []uint64 // those that are left to search for the first origin
	for offset := uint64(0); len(origins) > 0 && err == nil; {
		err = c.update(func(ns *namespace.Tx) {
			for work := 0; len(origins) > 0 && work < extentPage; work += extentPage / pageSize {
				o, from := origins[0], extent.FromProto(origins[0].From)
				if len(holders) == 0 {
					holders = append(history.Wrap(ns.KV).Shadows(o.Ino), o.Ino)
				}
				n, _ := ns.Peek(holders[0])
				var list []extent.Extent
				if offset = max(offset, from.Offset); n != nil && o.Offset+from.Length <= length {
					list, _ = ns.StoredExtents(n, offset, 1)
				}
				if len(list) == 0 || list[0].Offset >= from.End() || offset >= from.End() {
					if holders, offset = holders[1:], 0; len(holders) == 0 {
						origins = origins[1:]
					}
					continue
				}
				e := list[0].Clip(offset, from.End())
				if (n.DataVersion == o.DataVersion || e == from.Clip(e.Offset, e.End())) && c.Blocks.Gone(ns.KV, e.Block) {
					moves = append(moves, namespace.Move{Ino: n.Ino, From: e, Offset: o.Offset + e.Offset - from.Offset})
				}
				offset = e.End()
			}
		})
	}
	return moves, err
}
