package link

import (
	"context"
	"fmt"

	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/pb"
)

// Range is some bytes of a block, at any alignment, and the place for them.
type Range struct {
	Block, Offset uint64
	Buf           []byte
	// Token allows a restricted client to read from Offset on.
	Token *packet.Token
}

// span is the chunks that cover the range.
func (r Range) span() packet.Span {
	start := r.Offset &^ (packet.ChunkSize - 1)
	return packet.Span{Block: r.Block, Offset: start, Length: packet.Pad(r.Offset+uint64(len(r.Buf))) - start}
}

// Cut splits off the longest head of the range that fits a request, and its token.
func (r Range) Cut() (head, rest Range) {
	n := min(len(r.Buf), packet.MaxData-int(r.Offset%packet.ChunkSize))
	if r.Token != nil {
		n = min(n, int(r.Token.End-r.Offset))
	}
	return Range{r.Block, r.Offset, r.Buf[:n], r.Token}, Range{r.Block, r.Offset + uint64(n), r.Buf[n:], nil}
}

// Miss is a part of ranges[Index] that a node could not supply.
type Miss struct {
	Range
	Index  int
	Status packet.Status
}

// Read fills ranges from one node with one request: at most packet.MaxSpans
// heads from Range.Cut. Only verified bytes are copied. After an error, any of
// the ranges may be unfilled.
func (p *Pool) Read(ctx context.Context, at *pb.Location, ranges []Range, patience Patience) ([]Miss, error) {
	var misses []Miss
	c, err := p.begin(ctx, at.GetAddress(), patience, func(c *Conn) (err error) {
		if err := c.askFor(at.GetNode(), ranges); err != nil {
			return err
		}
		misses, err = c.receive(ranges)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read from %q: %w", at.GetAddress(), err)
	}
	if c.Local() {
		p.localReads.Add(1)
	}
	p.put(at.GetAddress(), c)
	return misses, nil
}

func (c *Conn) askFor(node uint64, ranges []Range) error {
	c.read.Node, c.read.Spans, c.tokens = node, c.read.Spans[:0], c.tokens[:0]
	for _, r := range ranges {
		c.read.Spans = append(c.read.Spans, r.span())
		if r.Token != nil {
			c.tokens = append(c.tokens, *r.Token)
		}
	}
	if len(c.tokens) > 0 {
		c.Queue(c.tokens.Append)
	}
	if err := c.Send(c.read.Append); err != nil {
		return err
	}
	f, err := c.Next()
	if err != nil {
		return err
	}
	if err := c.reply.Decode(f); err != nil {
		return err
	}
	if len(c.reply.Statuses) != len(ranges) {
		return fmt.Errorf("%w: %d answers to %d spans", packet.ErrMalformed, len(c.reply.Statuses), len(ranges))
	}
	return nil
}

func (c *Conn) receive(ranges []Range) ([]Miss, error) {
	var misses []Miss
	for i, r := range ranges {
		if status := c.reply.Statuses[i]; status != packet.OK {
			misses = append(misses, Miss{r, i, status})
			continue
		}
		span := c.read.Spans[i]
		u := unpacker{Range: r, index: i, next: span.Offset, misses: misses}
		if err := c.In.Records(span.Length, u.unpack); err != nil {
			return nil, err
		}
		misses = u.misses
	}
	return misses, nil
}

// unpacker moves the intact chunks of a span into its range.
type unpacker struct {
	Range
	index  int
	next   uint64 // the offset of the next record
	misses []Miss
}

func (u *unpacker) unpack(records []byte) error {
	for ; len(records) > 0; records = records[packet.RecordSize:] {
		start := max(u.next, u.Offset)
		chunk := records[start-u.next : packet.ChunkSize]
		place := u.Buf[start-u.Offset:]
		place = place[:min(len(place), len(chunk))]
		if packet.Intact(records, u.Block, u.next) {
			copy(place, chunk)
		} else {
			u.miss(start, place)
		}
		u.next += packet.ChunkSize
	}
	return nil
}

func (u *unpacker) miss(offset uint64, place []byte) {
	if n := len(u.misses); n > 0 {
		if last := &u.misses[n-1]; last.Index == u.index && last.Offset+uint64(len(last.Buf)) == offset {
			last.Buf = last.Buf[:len(last.Buf)+len(place)]
			return
		}
	}
	u.misses = append(u.misses, Miss{Range{u.Block, offset, place, u.Token}, u.index, packet.Corrupt})
}
