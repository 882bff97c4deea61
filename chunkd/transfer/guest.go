package transfer

import (
	"github.com/dfs/dfs/chunkd/gate"
	"github.com/dfs/dfs/chunkd/store"
	"github.com/dfs/dfs/proto/packet"
)

// guest is a restricted client, with the tokens that it shows for one exchange. A
// nil guest holds the cluster key, and may do anything.
type guest struct {
	*gate.Guest
	tokens packet.Tokens
}

// mayRead judges the ith span of a request.
func (g *guest) mayRead(i int, span packet.Span) bool {
	return g == nil || i < len(g.tokens) && g.MayRead(&g.tokens[i], span)
}

// mayWrite returns how long the block may become, or zero if it may not be opened.
func (g *guest) mayWrite(open *packet.Open) (limit uint64) {
	switch {
	case g == nil:
		return packet.MaxOffset
	case len(g.tokens) == 1 && g.MayOpen(&g.tokens[0], open):
		return g.tokens[0].End
	}
	return 0
}

// sendMasked sends a span whose first and last chunk may also hold bytes of other
// files, or bytes that a truncate has cut off.
func (s *sender) sendMasked(file *store.File, span packet.Span, t *packet.Token) error {
	for at, end := span.Offset, span.Offset+span.Length; at < end; {
		whole := min(end, t.End&^(packet.ChunkSize-1))
		if at >= t.Start && at < whole && packet.Encoded(whole-at) >= sendfileMin {
			if err := s.send(file, packet.Encoded(at), packet.Encoded(whole-at)); err != nil {
				return err
			}
			at = whole
			continue
		}
		size := packet.Encoded(end - at)
		if size >= 2*sendfileMin {
			size = packet.RecordSize
		}
		records, err := s.load(file, packet.Encoded(at), size)
		if err != nil {
			return err
		}
		maskEdges(records, at, t)
		at += packet.Decoded(len(records))
	}
	return nil
}

func maskEdges(records []byte, offset uint64, t *packet.Token) {
	if offset < t.Start {
		t.Mask(records, offset)
	}
	if end := offset + packet.Decoded(len(records)); end > t.End {
		t.Mask(records[len(records)-packet.RecordSize:], end-packet.ChunkSize)
	}
}
