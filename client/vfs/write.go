package vfs

import (
	"cmp"
	"context"
	"syscall"

	"github.com/dfs/dfs/client/blockio"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

const (
	// maxPieces is how far a writer may get ahead of its commits.
	maxPieces = 32
	// commitPieces is how many full pieces start a commit.
	commitPieces = 8
)

// WriteOptions modify one write.
type WriteOptions struct {
	// Append writes at the end of the file, whatever the offset. Up to
	// blockio.MaxPiece bytes land together.
	Append bool
	// ClearSetID is for a writer without the privilege to keep set-id bits.
	ClearSetID bool
}

// Written is the result of a write.
type Written struct {
	Count int
	// End is the offset after the last byte.
	End uint64
	// ModeChanged says that set-id bits were cleared.
	ModeChanged bool
}

// Write buffers bytes. They are visible to every client when it returns.
func (f *File) Write(ctx context.Context, data []byte, offset uint64, options WriteOptions) (w Written, err error) {
	if err := f.enter(); err != nil {
		return w, err
	}
	defer f.leave()
	if !f.writable {
		return w, syscall.EBADF
	}
	w.End = offset
	for err == nil && w.Count < len(data) {
		err = f.writePart(ctx, data[w.Count:min(len(data), w.Count+blockio.MaxPiece)], options, &w)
	}
	return w, err
}

// writePart either buffers the bytes, or waits for one thing that is in the way.
func (f *File) writePart(ctx context.Context, data []byte, options WriteOptions, w *Written) error {
	v, n := f.v, f.n
	var full []*piece
	var refusal error
	write := func() {
		offset := w.End
		if options.Append {
			offset = n.view().Size
		}
		if refusal = cmp.Or(f.usable(), posix.CheckRange(offset, uint64(len(data)))); refusal != nil {
			return
		}
		full = v.buffer(n, data, offset, options.Append)
		f.setUnflushed(true)
		w.Count, w.End = w.Count+len(data), offset+uint64(len(data))
		if view := n.view(); options.ClearSetID && view.Mode&(syscall.S_ISUID|syscall.S_ISGID) != 0 {
			w.ModeChanged = true
			refusal = posix.SetAttr(nil, view, &pb.AttrChange{ClearSetId: true}, view.Ctime)
		}
	}

	err := cmp.Or(f.usable(), f.report(&f.writeFailures))
	switch {
	case err != nil:
	case n.releasing || n.barriers > 0 || n.dirty != nil && len(n.dirty.pieces) >= maxPieces:
		err = v.await(ctx, n.changed.wait())
	case !v.roomToWrite():
		err = v.awaitMemory(ctx)
	case v.mayBuffer(n):
		write()
	default:
		err = v.acquire(ctx, nil, &pb.Acquire{Ino: n.ino, Write: true}, func() {
			if n.barriers == 0 && v.roomToWrite() {
				write()
			}
		})
	}
	v.send(n, full...)
	if n.dirty != nil && len(n.dirty.pieces) > commitPieces {
		v.flushInBackground(n, false)
	}
	return cmp.Or(err, refusal)
}

// Fallocate is fallocate(2).
func (f *File) Fallocate(ctx context.Context, offset, length uint64, mode uint32) error {
	if err := f.enter(); err != nil {
		return err
	}
	defer f.leave()
	for length > 0 {
		req := &pb.Fallocate{Ino: f.n.ino, Offset: offset, Length: length, Mode: mode}
		reply, err := f.v.change(ctx, f.n, call{request: &pb.Request{Op: &pb.Request_Fallocate{Fallocate: req}}})
		if err != nil {
			return err
		}
		offset, length = offset+reply.Count, length-reply.Count
	}
	return nil
}

// CloneFrom makes a range of f share the bytes of another file. It may copy fewer
// than length, and copies none only at the end of the source.
func (f *File) CloneFrom(ctx context.Context, from *File, fromOffset, offset, length uint64) (uint64, error) {
	if err := f.enter(); err != nil {
		return 0, err
	}
	defer f.leave()
	if err := cmp.Or(from.usable(), f.v.flush(ctx, from.n, false), f.usable()); err != nil {
		return 0, err
	}
	req := &pb.Clone{From: from.n.ino, FromOffset: fromOffset, To: f.n.ino, ToOffset: offset, Length: length}
	reply, err := f.v.change(ctx, f.n, call{request: &pb.Request{Op: &pb.Request_Clone{Clone: req}}})
	return reply.GetCount(), err
}

// Check returns the error of a file that can no longer be used.
func (f *File) Check() error {
	f.v.mu.Lock()
	defer f.v.mu.Unlock()
	return f.usable()
}
