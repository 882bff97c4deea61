package blockio

import (
	"fmt"
	"sync"
	"syscall"

	"github.com/dfs/dfs/proto/packet"
)

const (
	// The window bounds what is sent to a pipeline and not yet acknowledged.
	windowBytes   = 8 << 20
	windowPackets = 2048
	// A piece up to inlineLimit fits the buffer of an idle socket, so the
	// caller can send it without blocking and without waking anyone.
	inlineLimit = 32 << 10
)

// Writer puts a series of pieces into a series of blocks. It is safe for
// concurrent use.
//
// A piece waits in the data queue until the current block has room for it in
// its window, and then in that block's ack queue. If the pipeline fails it
// moves back, and goes into the next block.
type Writer struct {
	io          *IO
	replication int
	blockSize   uint64

	mu      sync.Mutex
	queue   []*Piece
	current *stream
	next    *stream            // opened ahead
	streams map[uint64]*stream // all that await acks, by block
	opening bool
	closed  bool
	// failures counts the pipelines that failed since a piece was last stored.
	failures int
	refusals map[uint64]int // by node, in the same time
}

// NewWriter returns a Writer, which costs nothing until it is used. Blocks have
// room for MaxPiece at least.
func (io *IO) NewWriter(replication int, blockSize int64) *Writer {
	size := uint64(max(blockSize, MaxPiece)) &^ (packet.ChunkSize - 1)
	return &Writer{io: io, replication: replication, blockSize: size}
}

// Append sends data, of at most MaxPiece bytes, as one packet. It waits neither
// for an ack nor for the master, so the caller must bound what is outstanding.
// data must not change until the piece is done. With sync, done means that the
// block is on disk up to here on every replica.
func (w *Writer) Append(data []byte, sync bool) *Piece {
	p := &Piece{done: make(chan struct{}), data: data, sync: sync, writer: w}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch s := w.current; {
	case w.closed:
		p.finish(Placed{}, ErrClosed)
	case len(data) > MaxPiece:
		p.finish(Placed{}, fmt.Errorf("a piece of %d bytes is too large: %w", len(data), syscall.EINVAL))
	case len(data) <= inlineLimit && len(w.queue) == 0 && s != nil && s.idleLocked() && s.fitsLocked(p):
		s.addLocked(p)
		s.sendInlineLocked()
	default:
		w.queue = append(w.queue, p)
	}
	w.dispatchLocked()
	return p
}

// Close returns at once. The block is closed after the last piece, and released
// when all its pieces are.
func (w *Writer) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.dispatchLocked()
}

// Abandon puts nothing more into a block that the master has taken away. Its
// unfinished pieces go into another.
func (w *Writer) Abandon(block uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s := w.streams[block]; s != nil {
		s.abandoned = true
		s.detachLocked()
		s.cancel()
		w.dispatchLocked()
	}
}

// dispatchLocked does whatever the writer's state calls for. It never blocks.
func (w *Writer) dispatchLocked() {
	if w.io.life.Err() != nil {
		w.failQueueLocked(ErrClosed)
		return
	}
	for len(w.queue) > 0 && w.placeLocked(w.queue[0]) {
		w.queue[0] = nil
		w.queue = w.queue[1:]
	}
	if s := w.current; s != nil && (s.length == w.blockSize || w.drainedLocked()) {
		s.finishLocked()
	}
	if w.next != nil && w.drainedLocked() {
		w.next.finishLocked()
	}
	if w.current != nil {
		w.current.kickLocked()
	}
	if !w.opening && w.needsBlockLocked() {
		if w.opening = w.io.spawn(w.runBlock); !w.opening {
			w.failQueueLocked(ErrClosed)
		}
	}
}

func (w *Writer) drainedLocked() bool { return w.closed && len(w.queue) == 0 }

// placeLocked gives a piece to a block, if one can take it now.
func (w *Writer) placeLocked(p *Piece) bool {
	if w.current != nil && !w.current.fitsLocked(p) {
		w.current.finishLocked()
	}
	if w.current == nil {
		w.current, w.next = w.next, nil
	}
	s := w.current
	if s == nil || s.length-s.acked >= windowBytes || len(s.unacked) >= windowPackets {
		return false
	}
	s.addLocked(p)
	return true
}

// needsBlockLocked reports whether pieces wait for a block, or soon will.
func (w *Writer) needsBlockLocked() bool {
	s := w.current
	if w.next != nil || s == nil {
		return w.next == nil && len(w.queue) > 0
	}
	return !w.closed && !s.nextRefused && s.length > w.blockSize/4*3
}

func (w *Writer) failQueueLocked(err error) {
	for _, p := range w.queue {
		p.finish(Placed{}, err)
	}
	w.queue = nil
}
