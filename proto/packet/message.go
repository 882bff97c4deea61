package packet

import "github.com/dfs/dfs/proto/pb"

// Kind names a message. The numbers are part of the wire format.
type Kind uint8

// A connection carries one exchange at a time:
//
//	Open, then Data and Heartbeat, up to a last Data  ->  Acks, up to a last one
//	Read                                              ->  Reply and records
//	Sync                                              ->  Ack
//	Find                                              ->  Path
//
// A restricted client sends Tokens before an Open or a Read, and cannot Sync.
// A chunkd also sends Heartbeats while it serves an Open or a Sync.
const (
	KindHeartbeat Kind = iota + 1
	KindOpen
	KindData
	KindAck
	KindRead
	KindReply
	KindSync
	KindFind
	KindPath
	KindTokens
)

const (
	// MaxNodes is the length of the longest pipeline.
	MaxNodes = 32
	// MaxAddress is the length of the longest address.
	MaxAddress = 255
	// MaxSpans is the most spans in a Read.
	MaxSpans = 512

	dataFields = 8 + 8 + 4 + 1
	flagLast   = 1
	flagSync   = 2
)

func flag(set bool, bit uint8) uint8 {
	if set {
		return bit
	}
	return 0
}

func aligned(offset, length uint64) bool {
	return offset <= MaxOffset && (offset|length)%ChunkSize == 0
}

func appendStatuses(dst []byte, statuses []Status) []byte {
	for _, s := range statuses {
		dst = append(dst, byte(s))
	}
	return dst
}

// AppendHeartbeat appends a message that only shows that its sender runs.
func AppendHeartbeat(dst []byte) []byte { return endFrame(beginFrame(dst, KindHeartbeat), len(dst)) }

// Node is a member of a pipeline.
type Node struct {
	ID      uint64
	Address string
}

// Open creates a block on a pipeline. The receiver is Nodes[0].
type Open struct {
	Block, Stamp uint64
	Nodes        []Node
}

// OpenOf returns the message that creates a block on its replicas.
func OpenOf(block *pb.Block) Open {
	open := Open{Block: block.GetId(), Stamp: block.GetStamp()}
	for _, at := range block.GetReplicas() {
		open.Nodes = append(open.Nodes, Node{ID: at.GetNode(), Address: at.GetAddress()})
	}
	return open
}

// Valid reports whether the message is within the limits of the format.
func (m *Open) Valid() bool {
	for _, n := range m.Nodes {
		if len(n.Address) > MaxAddress {
			return false
		}
	}
	return len(m.Nodes) > 0 && len(m.Nodes) <= MaxNodes
}

// Append appends the message's frame to dst.
func (m *Open) Append(dst []byte) []byte {
	b := order.AppendUint64(beginFrame(dst, KindOpen), m.Block)
	b = order.AppendUint64(b, m.Stamp)
	for _, n := range m.Nodes {
		b = append(order.AppendUint64(b, n.ID), byte(len(n.Address)))
		b = append(b, n.Address...)
	}
	return endFrame(b, len(dst))
}

// Decode sets the message from f.
func (m *Open) Decode(f Frame) error {
	c := cursor{rest: f.fields}
	*m = Open{Block: c.u64(), Stamp: c.u64()}
	for c.more() {
		m.Nodes = append(m.Nodes, Node{c.u64(), string(c.bytes(int(c.u8())))})
	}
	return c.finish(f, KindOpen, m.Valid())
}

// Data heads a packet: the records of Length block bytes follow it.
type Data struct {
	// Seq counts the block's packets from 1.
	Seq            uint64
	Offset, Length uint64
	// Sync asks that the block be on disk up to here before the ack.
	Sync bool
	// Last closes the block.
	Last bool
}

// Append appends the message's frame to dst.
func (m *Data) Append(dst []byte) []byte {
	b := order.AppendUint64(beginFrame(dst, KindData), m.Seq)
	b = order.AppendUint64(b, m.Offset)
	b = order.AppendUint32(b, uint32(m.Length))
	return endFrame(append(b, flag(m.Last, flagLast)|flag(m.Sync, flagSync)), len(dst))
}

// Decode sets the message from f.
func (m *Data) Decode(f Frame) error {
	c := cursor{rest: f.fields}
	*m = Data{Seq: c.u64(), Offset: c.u64(), Length: c.u32()}
	flags := c.u8()
	m.Last, m.Sync = flags&flagLast != 0, flags&flagSync != 0
	return c.finish(f, KindData, flags <= flagLast|flagSync && m.Length <= MaxData && aligned(m.Offset, m.Length))
}

// Ack speaks for its sender and all the nodes after it.
type Ack struct {
	// Seq says that all packets up to this one are stored; 0 answers Open.
	Seq uint64
	// Synced is the length that all these nodes have on disk.
	Synced uint64
	// Last says that the block is closed and the connection is free.
	Last bool
	// Statuses has one entry per node, and ends early at the first bad link.
	Statuses []Status
}

// Append appends the message's frame to dst.
func (m *Ack) Append(dst []byte) []byte {
	b := order.AppendUint64(beginFrame(dst, KindAck), m.Seq)
	b = append(order.AppendUint64(b, m.Synced), flag(m.Last, flagLast))
	return endFrame(appendStatuses(b, m.Statuses), len(dst))
}

// Decode sets the message from f, reusing its slice.
func (m *Ack) Decode(f Frame) error {
	c := cursor{rest: f.fields}
	m.Seq, m.Synced = c.u64(), c.u64()
	flags := c.u8()
	m.Last, m.Statuses = flags == flagLast, c.statuses(m.Statuses[:0])
	return c.finish(f, KindAck, flags <= flagLast && len(m.Statuses) > 0 && len(m.Statuses) <= MaxNodes)
}

// Span is a run of whole chunks, of at most MaxData bytes.
type Span struct{ Block, Offset, Length uint64 }

// Read asks a node for the records of some spans.
type Read struct {
	Node  uint64
	Spans []Span
}

// Append appends the message's frame to dst.
func (m *Read) Append(dst []byte) []byte {
	b := order.AppendUint64(beginFrame(dst, KindRead), m.Node)
	for _, s := range m.Spans {
		b = order.AppendUint64(order.AppendUint64(b, s.Block), s.Offset)
		b = order.AppendUint32(b, uint32(s.Length))
	}
	return endFrame(b, len(dst))
}

// Decode sets the message from f, reusing its slice.
func (m *Read) Decode(f Frame) error {
	c := cursor{rest: f.fields}
	m.Node, m.Spans = c.u64(), m.Spans[:0]
	valid := true
	for c.more() {
		s := Span{c.u64(), c.u64(), c.u32()}
		valid = valid && s.Length <= MaxData && aligned(s.Offset, s.Length)
		m.Spans = append(m.Spans, s)
	}
	return c.finish(f, KindRead, valid && len(m.Spans) <= MaxSpans)
}

// Reply has a status for each span of a Read. The records of the spans that
// are OK follow it, in order.
type Reply struct{ Statuses []Status }

// Append appends the message's frame to dst.
func (m *Reply) Append(dst []byte) []byte {
	return endFrame(appendStatuses(beginFrame(dst, KindReply), m.Statuses), len(dst))
}

// Decode sets the message from f, reusing its slice.
func (m *Reply) Decode(f Frame) error {
	c := cursor{rest: f.fields}
	m.Statuses = c.statuses(m.Statuses[:0])
	return c.finish(f, KindReply, len(m.Statuses) <= MaxSpans)
}

// Sync asks a node to have a block on disk up to Length.
type Sync struct{ Node, Block, Length uint64 }

// Append appends the message's frame to dst.
func (m *Sync) Append(dst []byte) []byte {
	b := order.AppendUint64(beginFrame(dst, KindSync), m.Node)
	return endFrame(order.AppendUint64(order.AppendUint64(b, m.Block), m.Length), len(dst))
}

// Decode sets the message from f.
func (m *Sync) Decode(f Frame) error {
	c := cursor{rest: f.fields}
	*m = Sync{c.u64(), c.u64(), c.u64()}
	return c.finish(f, KindSync, m.Length <= MaxOffset)
}
