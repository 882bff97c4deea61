package transfer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/dfs/dfs/chunkd/store"
	"github.com/dfs/dfs/internal/buffer"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/packet/link"
	"github.com/dfs/dfs/proto/pb"
)

// copyWindow is how much is fetched at a time; its records fit 1 MiB.
const copyWindow = 4 * packet.BatchData

// Part is some bytes of a block, whose replicas are the sources for them.
type Part struct {
	Block          *pb.Block
	Offset, Length uint64
	// Literal, if set, stands in for the block.
	Literal []byte
}

// Fetch copies length bytes of a block from its replicas into the store,
// taking each chunk from any that has it intact. The copy gets the block's
// stamp, is on disk when Fetch returns, and replaces any local replica.
func (s *Server) Fetch(ctx context.Context, block *pb.Block, length uint64) error {
	in := store.Import{ID: block.GetId(), Stamp: block.GetStamp()}
	return s.copyParts(ctx, in, []Part{{Block: block, Length: packet.Pad(length)}})
}

// Compose makes a new local block of parts, back to back and padded at the
// end. It may use the disks' reserve.
func (s *Server) Compose(ctx context.Context, id, stamp uint64, parts []Part) error {
	return s.copyParts(ctx, store.Import{ID: id, Stamp: stamp, UseReserve: true}, parts)
}

// Verify checks a local replica at the background rate, and marks it corrupt or
// whole. The error for a corrupt one wraps store.ErrCorrupt.
func (s *Server) Verify(ctx context.Context, id uint64) error {
	return s.background(ctx, func(ctx context.Context) error {
		return s.cfg.Store.Verify(id, s.throttle.pacer(ctx))
	})
}

// background runs a job in one of the slots for them, until ctx or the server ends.
func (s *Server) background(ctx context.Context, job func(context.Context) error) error {
	if !s.enter() {
		return net.ErrClosed
	}
	defer s.handlers.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	select {
	case s.copies <- struct{}{}:
		defer func() { <-s.copies }()
		return job(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Server) copyParts(ctx context.Context, in store.Import, parts []Part) error {
	return s.background(ctx, func(ctx context.Context) error {
		in.Fill = func(write func([]byte) error) error {
			c := copier{server: s, id: in.ID, write: write, pace: s.throttle.pacer(ctx), failures: map[uint64]int{}}
			return c.copy(ctx, parts)
		}
		return s.cfg.Store.Import(in)
	})
}

// copier gathers parts in a window, and writes each window that fills up.
type copier struct {
	server   *Server
	id       uint64
	write    func(records []byte) error
	pace     func(n int) error
	failures map[uint64]int // by node
	window   []byte
	written  uint64
}

func (c *copier) copy(ctx context.Context, parts []Part) error {
	c.window = buffer.Get(copyWindow)[:0]
	defer buffer.Put(c.window)
	for _, part := range parts {
		for part.Length > 0 {
			start := len(c.window)
			n := min(part.Length, uint64(copyWindow-start))
			c.window = c.window[:start+int(n)]
			if part.Literal != nil {
				copy(c.window[start:], part.Literal[part.Offset:])
			} else if err := c.gather(ctx, part.Block, link.Range{Block: part.Block.GetId(), Offset: part.Offset, Buf: c.window[start:]}); err != nil {
				return err
			}
			part.Offset, part.Length = part.Offset+n, part.Length-n
			if len(c.window) == copyWindow {
				if err := c.flush(); err != nil {
					return err
				}
			}
		}
	}
	return c.flush()
}

func (c *copier) flush() error {
	records := buffer.Get(int(packet.Encoded(copyWindow)))
	defer buffer.Put(records)
	err := c.write(packet.Encode(records[:0], c.id, c.written, c.window))
	c.written += uint64(len(c.window))
	c.server.count.CopiedBytes.Add(uint64(len(c.window)))
	c.window = c.window[:0]
	return err
}

// gather asks one source after another for what is still missing of a range.
func (c *copier) gather(ctx context.Context, block *pb.Block, whole link.Range) error {
	if err := c.pace(len(whole.Buf)); err != nil {
		return err
	}
	sources := slices.Clone(block.GetReplicas())
	slices.SortStableFunc(sources, func(a, b *pb.Location) int { return c.failures[a.GetNode()] - c.failures[b.GetNode()] })
	missing := []link.Range{whole}
	var causes []error
	for _, source := range sources {
		var err error
		if missing, err = c.ask(ctx, source, missing); err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		c.failures[source.GetNode()]++
		causes = append(causes, err)
	}
	return errors.Join(fmt.Errorf("no source has block %d at offset %d", whole.Block, missing[0].Offset), errors.Join(causes...))
}

// ask returns the ranges that source did not supply, with a reason if there are any.
func (c *copier) ask(ctx context.Context, source *pb.Location, ranges []link.Range) (missing []link.Range, reason error) {
	for batch := range slices.Chunk(ranges, packet.MaxSpans) {
		misses, err := c.server.peers.Read(ctx, source, batch, link.Limit(3*c.server.cfg.Silence))
		if err != nil {
			return ranges, err
		}
		for _, miss := range misses {
			missing, reason = append(missing, miss.Range), fmt.Errorf("read from %q: %w", source.GetAddress(), miss.Status)
		}
	}
	return missing, reason
}
