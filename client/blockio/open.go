package blockio

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/packet/link"
	"github.com/dfs/dfs/proto/pb"
)

// maxRefusals is how often one node may refuse, for lack of space or for a wrong
// key, before the pieces fail: it is offered again only if there is no other.
// The master hears of the first only with a heartbeat, and never of the second.
const maxRefusals = 3

// quietAttempts at a block take over a second. A longer wait is logged.
const quietAttempts = 8

// runBlock opens the writer's next block, and sees it through.
func (w *Writer) runBlock() {
	for attempt := 0; ; attempt++ {
		s, err := w.openBlock(attempt)
		if w.opened(s, err) {
			if s != nil {
				s.run()
			}
			return
		}
	}
}

// openBlock returns neither a stream nor an error if another attempt may succeed.
func (w *Writer) openBlock(attempt int) (*stream, error) {
	io := w.io
	w.mu.Lock()
	failures := max(attempt, w.failures)
	w.mu.Unlock()
	if err := io.pause(io.life, failures-1); err != nil {
		return nil, err
	}
	block, err := io.cfg.Master.Allocate(io.life, &pb.AllocateBlock{
		Replication: uint32(w.replication), Size: w.blockSize, Excluded: io.excluded.list(),
	})
	switch {
	case io.life.Err() != nil:
		return nil, ErrClosed
	case errors.Is(err, syscall.EAGAIN):
		if attempt >= quietAttempts && !io.waiting.Swap(true) {
			io.cfg.Log.WithError(err).Warn("writes wait for more chunkds")
		}
		io.excluded.clear() // they are all that there is
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("allocate a block: %w", err)
	}
	return w.connect(block)
}

func (w *Writer) connect(block *pb.Block) (*stream, error) {
	io := w.io
	open := packet.OpenOf(block)
	abandon := &pb.SealBlock{Block: block.GetId(), Release: true}
	if !open.Valid() {
		io.seal(abandon)
		return nil, fmt.Errorf("block %d has an unusable pipeline of %d nodes: %w", open.Block, len(open.Nodes), syscall.EINVAL)
	}
	ctx, cancel := context.WithCancel(io.life)
	pipe, bad := io.pool.OpenPipeline(ctx, open, io.writeTokens(block)...)
	if bad == nil {
		io.count.blocks.Add(1)
		io.waiting.Store(false)
		io.locations.learn(block)
		s := &stream{
			w: w, block: open.Block, pipe: pipe, cancel: cancel, short: len(open.Nodes) < w.replication,
			disarm: context.AfterFunc(ctx, pipe.Close),
		}
		s.acks = pipe.Acks(s.acknowledge)
		return s, nil
	}
	cancel()
	if io.life.Err() != nil {
		return nil, ErrClosed
	}
	abandon.Failed = io.blame(open.Block, bad)
	io.seal(abandon)
	w.mu.Lock()
	defer w.mu.Unlock()
	return nil, w.failedLocked(bad)
}

// opened takes the outcome of an attempt, and reports whether it is the last.
func (w *Writer) opened(s *stream, err error) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case s != nil:
		if w.streams == nil {
			w.streams = map[uint64]*stream{}
		}
		w.next, w.streams[s.block] = s, s
		s.startTimerLocked()
	case err == nil && w.needsBlockLocked():
		return false
	case err != nil && w.current != nil:
		w.current.nextRefused = true
	case err != nil:
		w.failQueueLocked(err)
	}
	w.opening = false
	w.dispatchLocked()
	return true
}

// failedLocked counts a failed pipeline, and returns an error if it is time to give up.
func (w *Writer) failedLocked(bad *link.BadLink) error {
	w.failures++
	errno := syscall.ENOSPC
	if bad.Status == packet.Refused {
		errno = syscall.EIO
	} else if bad.Status != packet.NoSpace {
		return nil
	}
	if w.refusals == nil {
		w.refusals = map[uint64]int{}
	}
	if w.refusals[bad.Node.ID]++; w.refusals[bad.Node.ID] < maxRefusals {
		return nil
	}
	w.failures, w.refusals = 0, nil
	return fmt.Errorf("%w: %w", bad, errno)
}

// blame shuns the node that broke a pipeline, and returns it for the master.
func (io *IO) blame(block uint64, bad *link.BadLink) (failed []uint64) {
	if bad.Status == packet.Fenced || bad.Status == packet.Denied {
		return nil // the master took the block, or another one leads
	}
	io.count.recoveries.Add(1)
	if io.excluded.add(bad.Node.ID) {
		io.cfg.Log.WithError(bad).Infof("the pipeline of block %d failed; going on in another block", block)
	}
	if bad.Status == packet.Unreachable {
		io.avoided.add(bad.Node.ID)
	}
	return []uint64{bad.Node.ID}
}

func (io *IO) seal(seal *pb.SealBlock) {
	io.note(io.cfg.Master.Seal(io.life, seal), "sealing", seal.GetBlock())
}
