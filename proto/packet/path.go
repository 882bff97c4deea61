package packet

// Find asks a node for the file that holds its replica of a block.
type Find struct{ Node, Block uint64 }

// Append appends the message's frame to dst.
func (m *Find) Append(dst []byte) []byte {
	return endFrame(order.AppendUint64(order.AppendUint64(beginFrame(dst, KindFind), m.Node), m.Block), len(dst))
}

// Decode sets the message from f.
func (m *Find) Decode(f Frame) error {
	c := cursor{rest: f.fields}
	*m = Find{c.u64(), c.u64()}
	return c.finish(f, KindFind, true)
}

// Path answers Find. It is empty if there is no replica, or the asker is on another host.
type Path string

// Append appends the message's frame to dst.
func (m Path) Append(dst []byte) []byte {
	return endFrame(append(beginFrame(dst, KindPath), m...), len(dst))
}

// Decode sets the message from f.
func (m *Path) Decode(f Frame) error {
	c := cursor{rest: f.fields}
	*m = Path(c.bytes(len(c.rest)))
	return c.finish(f, KindPath, true)
}
