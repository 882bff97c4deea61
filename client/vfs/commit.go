package vfs

import (
	"context"
	"errors"
	"slices"
	"syscall"

	"github.com/dfs/dfs/internal/extent"
	"github.com/dfs/dfs/proto/pb"
)

// flush commits the changes to n that are buffered now. With sync, the last piece
// is synced on its way, which saves the master asking for that afterwards.
func (v *FS) flush(ctx context.Context, n *inode, sync bool) error {
	if n == nil || n.dirty == nil {
		return nil
	}
	d := n.dirty
	edits, last := d.edits, v.revision
	if d.since = v.session.Now(); d.filling() != nil {
		v.send(n, v.seal(n, sync))
	}
	for n.dirty == d && (d.committed < edits || len(d.pieces) > 0 && d.pieces[0].id <= last) {
		if err := v.advance(ctx, n, last); err != nil {
			return err
		}
	}
	return d.failure
}

// flushInBackground starts committing all of n, or only runs of full pieces.
func (v *FS) flushInBackground(n *inode, all bool) {
	d := n.dirty
	if d.wanted = d.wanted || all; d.flushing {
		return
	}
	d.flushing = true
	v.spawn(func() {
		for err := error(nil); err == nil && n.dirty == d; {
			if d.wanted {
				d.wanted = false
				err = v.flush(v.ctx, n, false)
			} else if len(d.pieces) > commitPieces {
				err = v.advance(v.ctx, n, d.pieces[commitPieces-1].id)
			} else {
				break
			}
		}
		d.flushing = false
	})
}

// advance takes one step towards committing the sealed pieces up to an id: it
// waits for one of them or for another commit, or else commits them.
func (v *FS) advance(ctx context.Context, n *inode, last uint64) error {
	d := n.dirty
	if d.committing {
		return v.await(ctx, n.changed.wait())
	}
	count := 0
	for count < len(d.pieces) && d.pieces[count].id <= last {
		count++
	}
	batch := slices.Clone(d.pieces[:count])
	for _, p := range slices.Backward(batch) {
		if p.sent == nil {
			return v.await(ctx, n.changed.wait())
		}
		select {
		case <-p.sent.Done():
		default:
			sent, waiter, discarded := p.sent, v.asWaiter(ctx), n.changed.wait()
			v.unlocked(func() { sent.Attend(waiter) })
			return v.awaitEither(ctx, sent.Done(), discarded)
		}
	}
	req, err := commitOf(n, batch)
	if err != nil {
		v.discard(n, err)
		return nil
	}
	return v.commit(ctx, n, batch, req)
}

func commitOf(n *inode, batch []*piece) (*pb.Commit, error) {
	view := n.dirty.view
	req := &pb.Commit{Ino: n.ino, Ctime: view.Ctime, Change: &pb.AttrChange{
		Mode: new(view.Mode), Atime: new(view.Atime), Mtime: new(view.Mtime),
	}}
	if view.Uid != n.stored.Uid || view.Gid != n.stored.Gid {
		req.Change.Uid, req.Change.Gid = new(view.Uid), new(view.Gid)
	}
	var latest extent.Map
	for _, p := range batch {
		placed, err := p.sent.Result()
		if err != nil {
			return nil, err
		}
		for _, span := range p.spans {
			span.Block, span.BlockOffset = placed.Block, placed.Offset+span.BlockOffset
			latest.Put(span)
		}
		req.Sync = req.Sync || p.awaited
		if placed.Synced > 0 {
			req.Synced = append(req.Synced, &pb.BlockMark{Block: placed.Block, Length: placed.Synced})
		}
	}
	for e := range latest.All() {
		req.Extents = append(req.Extents, e.Proto())
	}
	return req, nil
}

func (v *FS) commit(ctx context.Context, n *inode, batch []*piece, req *pb.Commit) error {
	d := n.dirty
	edits := d.edits
	d.committing = true
	_, err := v.do(ctx, call{
		request: &pb.Request{Op: &pb.Request_Commit{Commit: req}},
		void:    d.dropped.wait(), // or it could pass under a later lease
		after: func(reply *pb.Reply, err error) {
			d.committing = false
			n.changed.broadcast()
			switch {
			case n.dirty != d:
			case errors.Is(err, syscall.EBADF):
				v.rewrite(n, batch)
			case errors.Is(err, syscall.ESTALE):
				v.poison(n)
			case err != nil:
				v.discard(n, err)
			default:
				d.committed = edits
				v.committed(n, batch, req.Extents, reply.Count)
			}
		},
	})
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return nil
}

// committed forgets the bytes that the master took, which are the first count.
func (v *FS) committed(n *inode, batch []*piece, extents []*pb.Extent, count uint64) {
	d := n.dirty
	reached := uint64(0)
	for _, e := range extents {
		taken := extent.FromProto(e)
		taken.Length = min(taken.Length, count)
		if count -= taken.Length; taken.Length > 0 {
			reached = taken.End()
			v.cacheExtent(n, taken)
		}
	}
	for _, p := range batch {
		var rest []extent.Extent
		for _, span := range p.spans {
			for _, e := range slices.Collect(d.bytes.Within(span.Offset, min(span.End(), reached))) {
				if e.Block == p.id {
					v.keepWritten(n, e.Offset, p.data[e.BlockOffset:e.BlockEnd()])
					d.bytes.Clear(e.Offset, e.End())
				}
			}
			if left := span.Clip(reached, span.End()); left.Length > 0 {
				rest = append(rest, left)
			}
		}
		p.spans = rest
	}
	d.pieces = slices.DeleteFunc(d.pieces, func(p *piece) bool {
		if len(p.spans) == 0 {
			p.sent.Release()
			v.memory.put(p.data)
		}
		return len(p.spans) == 0
	})
	if len(d.pieces) > 0 {
		d.since = max(d.since, d.pieces[0].since)
	} else if d.committed == d.edits {
		v.clean(n)
	}
}

func (v *FS) clean(n *inode) {
	for _, writer := range n.dirty.retired {
		writer.Close()
	}
	n.dirty = nil
	delete(v.dirty, n)
	v.revise(n)
	n.changed.broadcast()
	v.unuse(n)
}

// rewrite sends pieces again, because the master took their block from the session.
func (v *FS) rewrite(n *inode, batch []*piece) {
	for _, p := range batch {
		placed, _ := p.sent.Result() // it succeeded, or there would have been no commit
		p.writer.Abandon(placed.Block)
		p.sent.Release()
		p.sent = nil
	}
	v.spawn(func() { v.send(n, batch...) })
}

// discard drops the buffered changes of n, and has its open files report why.
func (v *FS) discard(n *inode, cause error) {
	d := n.dirty
	if d == nil {
		return
	}
	v.log.WithError(cause).WithField("inode", n.ino).Error("buffered changes to a file could not be stored")
	if d.failure = cause; n.open != nil {
		n.open.failures++
		n.open.failure = cause
	}
	d.dropped.broadcast()
	v.tails.Remove(n.ino)
	n.bytesVersion = ^v.revision // unlike any version of the master's
	v.spawn(func() {
		v.withdraw(n)
		for _, p := range d.pieces {
			v.reclaim(n, p)
		}
	})
	v.clean(n)
}

// reclaim frees the buffer of a dropped piece, once its writer is done with it.
func (v *FS) reclaim(n *inode, p *piece) {
	for p.writer != nil && p.sent == nil {
		if v.await(v.ctx, n.changed.wait()) != nil {
			return
		}
	}
	if p.sent != nil {
		if v.await(v.ctx, p.sent.Done()) != nil {
			return
		}
		p.sent.Release()
	}
	v.memory.put(p.data)
}
