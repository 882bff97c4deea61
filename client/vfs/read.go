package vfs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"syscall"

	"github.com/dfs/dfs/client/blockio"
	"github.com/dfs/dfs/internal/extent"
	"github.com/dfs/dfs/internal/posix"
)

// ReadMode says what to read ahead.
type ReadMode int

// The read modes.
const (
	// Buffered reads ahead of a sequential reader.
	Buffered ReadMode = iota
	// Paged is for a kernel that reads ahead itself, if perhaps too little.
	Paged
	// Direct neither reads ahead nor uses what was.
	Direct
)

const (
	// maxRead bounds the part of a read that is planned at once.
	maxRead = 8 << 20
	// maxMoves is how often a read follows its bytes to other blocks.
	maxMoves = 100
)

// plan is where the bytes of a read come from, other than holes and buffered writes.
type plan struct {
	ranges []blockio.Range
	copies []segmentCopy
}

// Read fills buf, except at the end of the file, and returns the count.
func (f *File) Read(ctx context.Context, buf []byte, offset uint64, mode ReadMode) (count int, err error) {
	if err := f.enter(); err != nil {
		return 0, err
	}
	defer f.leave()
	f.v.renewTokens(ctx, f.n)
	for moves := 0; count < len(buf) && offset < posix.MaxFileSize; {
		part := buf[count:min(len(buf), count+maxRead)]
		n, err := f.readPart(ctx, part, offset+uint64(count), mode)
		if err != nil {
			n, err = 0, f.recoverRead(ctx, err, &moves)
		} else if n < len(part) {
			return count + n, nil
		}
		if err != nil {
			return count, err
		}
		count += n
	}
	return count, nil
}

// recoverRead maps the file again, if that can cure the failure of a read.
func (f *File) recoverRead(ctx context.Context, err error, moves *int) error {
	switch {
	case errors.Is(err, blockio.ErrGone):
		*moves, err = *moves+1, syscall.EIO
	case errors.Is(err, blockio.ErrNoToken):
		*moves, err = *moves+1, syscall.EACCES
	case !errors.Is(err, blockio.ErrDenied):
		return err
	}
	if *moves >= maxMoves {
		return err
	}
	return f.v.remap(ctx, f.n)
}

func (f *File) readPart(ctx context.Context, buf []byte, offset uint64, mode ReadMode) (int, error) {
	v, n := f.v, f.n
	var p plan
	err := v.mapped(ctx, n, offset, offset+uint64(len(buf)), func() {
		size := n.view().Size
		buf = buf[:min(uint64(len(buf)), size-min(size, offset))]
		if mode == Direct {
			p.add(n, buf, offset)
			return
		}
		p.addCached(n, buf, offset)
		f.state.read = true
		if len(buf) > 0 && n.dirty == nil {
			f.readAhead(offset, uint64(len(buf)), mode)
			v.readSiblings(n, len(p.copies) > 0)
		}
	})
	if err != nil {
		return 0, err
	}
	for _, c := range p.copies {
		err = cmp.Or(err, v.copySegment(ctx, c, err == nil))
	}
	if err == nil && len(p.ranges) > 0 {
		v.unlocked(func() { err = v.blocks.Read(ctx, p.ranges) })
	}
	return len(buf), err
}

// add plans to fill buf from the file, whose extents are cached. Holes and
// buffered writes are copied at once.
func (p *plan) add(n *inode, buf []byte, offset uint64) {
	part := func(e extent.Extent) []byte { return buf[e.Offset-offset : e.End()-offset] }
	stored := func(e extent.Extent) {
		if e.Block == 0 {
			clear(part(e))
		} else {
			p.ranges = append(p.ranges, blockio.Range{Block: e.Block, Offset: e.BlockOffset, Buf: part(e)})
		}
	}
	at, end := offset, offset+uint64(len(buf))
	if d := n.dirty; d != nil {
		for e := range d.bytes.Within(at, end) {
			n.storedExtents(at, e.Offset, stored)
			i, _ := slices.BinarySearchFunc(d.pieces, e.Block, func(p *piece, id uint64) int { return cmp.Compare(p.id, id) })
			copy(part(e), d.pieces[i].data[e.BlockOffset:])
			at = e.End()
		}
	}
	n.storedExtents(at, end, stored)
}

// addCached is like add, but takes what it can from read-ahead.
func (p *plan) addCached(n *inode, buf []byte, offset uint64) {
	at, end := offset, offset+uint64(len(buf))
	for _, s := range n.ahead {
		from, to := max(at, s.offset), min(end, s.end())
		if from < to {
			p.add(n, buf[at-offset:from-offset], at)
			s.users++
			p.copies = append(p.copies, segmentCopy{s, buf[from-offset : to-offset], from})
			at = to
		}
	}
	p.add(n, buf[at-offset:], at)
}
