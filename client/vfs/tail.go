package vfs

const (
	// A tail is rewritten when it has this many extents, and forgotten at this size.
	tailExtents = 64
	tailBytes   = 64 << 10
	// maxTails bounds the files whose tails are remembered.
	maxTails = 64
	// tinyPiece is the largest piece that counts as part of a tail.
	tinyPiece = 4 << 10
)

// tail is a copy of the last bytes of a file that grows by tiny commits, such as a
// log that is synced line by line. Each would otherwise stay an extent of its own.
type tail struct {
	start   uint64
	data    []byte
	extents int
}

// mergeTail adds the newest piece of n to its tail. From time to time it widens
// the piece to the whole tail, which then replaces the tiny extents.
func (v *FS) mergeTail(n *inode, p *piece) {
	const chunk = 512 // pieces of whole chunks merge by themselves
	start := p.spans[0].Offset
	if len(p.spans) > 1 || start == 0 || len(p.data) > tinyPiece || len(p.data)%chunk == 0 {
		v.tails.Remove(n.ino)
		return
	}
	t, ok := v.tails.Get(n.ino)
	if !ok || t.start+uint64(len(t.data)) != start {
		t = &tail{start: start}
		v.tails.Add(n.ino, t)
	}
	t.data = append(t.data, p.data...)
	if t.extents++; t.extents < tailExtents {
		return
	}
	p.data, p.spans = p.data[:0], nil
	v.fill(n.dirty, p, t.data, t.start)
	if t.extents = 1; len(t.data) >= tailBytes {
		v.tails.Remove(n.ino)
	}
}
