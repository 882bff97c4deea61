package vfs

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/dfs/dfs/client/blockio"
	"github.com/dfs/dfs/internal/extent"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

const (
	// maxSpans bounds the file ranges in one piece, and so the size of a commit.
	maxSpans = 1024
	// ownBlocksAfter is the length of sequential writes from which a file gets
	// blocks of its own. Below it, setting up a pipeline costs more than it is worth.
	ownBlocksAfter = 4 << 20
)

// dirty is the changes to a file that are buffered under its write lease.
type dirty struct {
	// view is the inode with the changes.
	view *pb.Inode
	// pieces has the written bytes, oldest first. Only the last may still be filling.
	pieces []*piece
	// bytes says which piece has the latest bytes for a range; its blocks are piece ids.
	bytes extent.Map
	// since is when the oldest change was made that no flush or commit has covered.
	since time.Duration
	// edits counts the changes, and committed those that a commit has covered.
	edits, committed uint64
	committing       bool
	// flushing is set while a goroutine commits full pieces, or all if wanted is set.
	flushing, wanted bool
	// failure is why the changes were dropped.
	failure error
	dropped signal
	// retired has the writers to close once the pieces are gone.
	retired []*blockio.Writer
}

// piece is the bytes of one packet: any writes to one file, back to back.
type piece struct {
	id   uint64
	data []byte
	// since is when its first byte was written.
	since time.Duration
	// spans maps the file to data, in the order written; commits remove from it.
	spans []extent.Extent
	// writer is set once the piece is full, and sent once the writer has it.
	writer *blockio.Writer
	// sync has the chunkds sync it; awaited says that an fsync waits for it.
	sync, awaited bool
	sent          *blockio.Piece
}

// mayBuffer reports whether n can be changed without asking the master.
func (v *FS) mayBuffer(n *inode) bool {
	return v.holds(n, pb.Level_WRITE) && !n.releasing && n.barriers == 0
}

// soil notes a buffered change, which the caller then makes.
func (v *FS) soil(n *inode) *dirty {
	if n.dirty == nil {
		n.dirty = &dirty{view: proto.CloneOf(n.stored), since: v.session.Now()}
		v.dirty[n] = struct{}{}
		n.users++
	}
	v.revise(n)
	n.dirty.edits++
	return n.dirty
}

// rebase takes over what the master changed: nothing that is ever buffered, since
// such changes wait behind a barrier.
func (d *dirty) rebase(stored *pb.Inode) {
	d.view.Nlink, d.view.Ctime = stored.Nlink, max(d.view.Ctime, stored.Ctime)
}

func (d *dirty) filling() *piece {
	if n := len(d.pieces); n > 0 && d.pieces[n-1].writer == nil {
		return d.pieces[n-1]
	}
	return nil
}

// buffer copies a write into pieces, and returns those that it filled, for the
// caller to send. A write that must stay whole is kept in one piece, hence one commit.
func (v *FS) buffer(n *inode, data []byte, offset uint64, whole bool) (full []*piece) {
	d, o := v.soil(n), n.open
	v.dropAhead(n)
	if offset != o.runEnd {
		o.run = 0
	}
	o.written, o.run, o.runEnd = true, o.run+uint64(len(data)), offset+uint64(len(data))

	view := d.view
	view.Allocated += o.runEnd - min(max(offset, view.Size), o.runEnd)
	view.Size = max(view.Size, o.runEnd)
	if view.Allocated < view.Size && offset < view.Size && o.runEnd < view.Size {
		view.Allocated = min(view.Allocated+uint64(len(data)), view.Size) // perhaps a hole
	}
	view.Mtime = now()
	view.Ctime = view.Mtime

	if p := d.filling(); p != nil && whole && len(p.data)+len(data) > blockio.MaxPiece {
		full = append(full, v.seal(n, false))
	}
	for len(data) > 0 {
		p := d.filling()
		if p == nil {
			v.revision++
			p = &piece{id: v.revision, since: v.session.Now(), data: v.memory.get(min(int(o.run), blockio.MaxPiece))[:0]}
			d.pieces = append(d.pieces, p)
		}
		part := data[:min(len(data), blockio.MaxPiece-len(p.data))]
		v.fill(d, p, part, offset)
		data, offset = data[len(part):], offset+uint64(len(part))
		if len(p.data) == blockio.MaxPiece || len(p.spans) == maxSpans {
			full = append(full, v.seal(n, false))
		}
	}
	return full
}

func (v *FS) fill(d *dirty, p *piece, data []byte, offset uint64) {
	if need := len(p.data) + len(data); need > cap(p.data) {
		old := p.data
		p.data = append(v.memory.get(min(2*need, blockio.MaxPiece))[:0], old...)
		v.memory.put(old)
	}
	span := extent.Extent{Offset: offset, Length: uint64(len(data)), Block: p.id, BlockOffset: uint64(len(p.data))}
	p.data = append(p.data, data...)
	d.bytes.Put(span)
	if last := len(p.spans) - 1; last >= 0 && p.spans[last].End() == offset {
		p.spans[last].Length += span.Length
	} else {
		p.spans = append(p.spans, span)
	}
}

// seal ends the filling piece, and chooses how it is written.
func (v *FS) seal(n *inode, sync bool) *piece {
	p := n.dirty.filling()
	v.mergeTail(n, p)
	p.writer, p.sync, p.awaited = v.writerFor(n, p), sync, sync
	for _, span := range p.spans {
		// The master would not let these bytes replace others before they are synced.
		p.sync = p.sync || span.Offset < n.stored.Size && n.stored.Allocated > 0
	}
	return p
}

func (v *FS) writerFor(n *inode, p *piece) *blockio.Writer {
	replication, blockSize := n.stored.Replication, n.stored.BlockSize
	o := n.open
	if o != nil && o.own != nil && o.ownReplication != replication {
		n.dirty.retired, o.own = append(n.dirty.retired, o.own), nil
	}
	if o != nil && len(p.spans) == 1 &&
		(o.run > ownBlocksAfter || o.run >= blockio.MaxPiece && blockSize != posix.DefaultBlockSize) {
		if o.own == nil && len(p.data) == blockio.MaxPiece {
			o.own, o.ownReplication = v.blocks.NewWriter(int(replication), int64(blockSize)), replication
		}
		if o.own != nil {
			return o.own
		}
	}
	if v.shared[replication] == nil {
		v.shared[replication] = v.blocks.NewWriter(int(replication), posix.DefaultBlockSize)
	}
	return v.shared[replication]
}

// send hands sealed pieces to their writers. It releases the mutex meanwhile.
func (v *FS) send(n *inode, pieces ...*piece) {
	for _, p := range pieces {
		var sent *blockio.Piece
		v.unlocked(func() { sent = p.writer.Append(p.data, p.sync) })
		p.sent = sent
		n.changed.broadcast()
	}
}
