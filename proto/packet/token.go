package packet

// TokenSize is the size of an encoded Token.
const TokenSize = 4*8 + macSize

const macSize = 16

// Token is the master's word that a restricted client may read, or write, the bytes
// of a block from Start up to End.
type Token struct {
	Block, Start, End uint64
	// Expires is an age of the reign that signed it, in nanoseconds.
	Expires uint64
	MAC     [macSize]byte
}

// Append appends the token's encoding to dst.
func (t *Token) Append(dst []byte) []byte {
	for _, n := range [...]uint64{t.Block, t.Start, t.End, t.Expires} {
		dst = order.AppendUint64(dst, n)
	}
	return append(dst, t.MAC[:]...)
}

// ParseToken reads the token at the start of b. If b is too short, the token allows nothing.
func ParseToken(b []byte) Token {
	if len(b) < TokenSize {
		return Token{}
	}
	c := cursor{rest: b}
	return c.token()
}

func (c *cursor) token() Token {
	return Token{c.u64(), c.u64(), c.u64(), c.u64(), [macSize]byte(c.bytes(macSize))}
}

// Covers reports whether each chunk of the span has bytes that the token allows.
func (t *Token) Covers(s Span) bool {
	return s.Block == t.Block && s.Offset+ChunkSize > t.Start && s.Offset+s.Length <= Pad(t.End)
}

// Mask zeroes the bytes of the record at offset that the token does not allow, and
// gives it a new checksum. A corrupt record stays corrupt.
func (t *Token) Mask(record []byte, offset uint64) {
	if !Intact(record, t.Block, offset) {
		clear(record[:RecordSize])
		return
	}
	chunk := record[:ChunkSize]
	clear(chunk[:max(t.Start, offset)-offset])
	clear(chunk[min(t.End-offset, ChunkSize):])
	order.PutUint32(record[ChunkSize:], checksum(chunk, t.Block, offset))
}

// Tokens precedes a restricted client's Open with one token, and its Read with one
// for each span.
type Tokens []Token

// Append appends the message's frame to dst.
func (m Tokens) Append(dst []byte) []byte {
	b := beginFrame(dst, KindTokens)
	for i := range m {
		b = m[i].Append(b)
	}
	return endFrame(b, len(dst))
}

// Decode sets the message from f, reusing its slice.
func (m *Tokens) Decode(f Frame) error {
	c := cursor{rest: f.fields}
	for *m = (*m)[:0]; c.more(); {
		*m = append(*m, c.token())
	}
	return c.finish(f, KindTokens, len(*m) <= MaxSpans)
}
