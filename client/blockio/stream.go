package blockio

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/packet/link"
	"github.com/dfs/dfs/proto/pb"
)

// idleTicks is the number of heartbeats that an idle block sends before it is closed.
const idleTicks = 4

// outgoing is a packet that has its place in a block.
type outgoing struct {
	head packet.Data
	data []byte
}

// stream is one block and its pipeline. Its goroutine reads the acks. At most
// one other sends: a caller of Append, or one that lives while there is work.
type stream struct {
	w       *Writer
	block   uint64
	short   bool // it has fewer replicas than were asked for
	pipe    *link.Pipeline
	acks    link.Acks
	cancel  context.CancelFunc // breaks the pipeline
	disarm  func() bool        // keeps cancel from closing the connection
	senders sync.WaitGroup

	// Guarded by w.mu.
	unsent, spare         []outgoing
	unacked               []*Piece
	length, acked, synced uint64
	seq, ackedSeq         uint64
	timer                 *time.Timer
	age                   time.Duration
	quietTicks            int
	beatDue, sending      bool
	finished              bool // the last packet is queued
	stopped               bool // nothing more is sent
	abandoned             bool
	nextRefused           bool // the block after it could not be had ahead
	held                  int  // stored pieces that are not released
	releaseDue            bool
}

func (s *stream) idleLocked() bool { return !s.sending && !s.stopped && len(s.unacked) == 0 }

func (s *stream) fitsLocked(p *Piece) bool {
	return s.length+packet.Pad(uint64(len(p.data))) <= s.w.blockSize
}

func (s *stream) addLocked(p *Piece) {
	s.queueLocked(packet.Data{Length: packet.Pad(uint64(len(p.data))), Sync: p.sync}, p.data)
	s.unacked, s.quietTicks = append(s.unacked, p), 0
	s.w.io.count.packetsSent.Add(1)
	s.w.io.count.bytesWritten.Add(uint64(len(p.data)))
}

func (s *stream) queueLocked(head packet.Data, data []byte) {
	s.seq++
	head.Seq, head.Offset = s.seq, s.length
	s.length += head.Length
	s.unsent = append(s.unsent, outgoing{head, data})
}

// detachLocked keeps further pieces away from the stream.
func (s *stream) detachLocked() {
	if s.w.current == s {
		s.w.current = nil
	}
	if s.w.next == s {
		s.w.next = nil
	}
}

// finishLocked closes the block with a last packet.
func (s *stream) finishLocked() {
	s.detachLocked()
	s.finished, s.beatDue = true, false
	s.queueLocked(packet.Data{Last: true}, nil)
	s.kickLocked()
}

func (s *stream) hasWorkLocked() bool { return !s.stopped && (len(s.unsent) > 0 || s.beatDue) }

func (s *stream) kickLocked() {
	if s.sending || !s.hasWorkLocked() {
		return
	}
	s.sending = true
	s.senders.Go(func() {
		s.w.mu.Lock()
		defer s.w.mu.Unlock()
		for s.hasWorkLocked() {
			s.sendUnlocking()
		}
		s.sending = false
	})
}

func (s *stream) sendInlineLocked() {
	s.sending = true
	s.senders.Add(1)
	s.sendUnlocking()
	s.senders.Done()
	s.sending = false
	s.kickLocked()
}

// sendUnlocking sends what is unsent, or else a heartbeat, without w.mu.
func (s *stream) sendUnlocking() {
	batch := s.unsent
	s.unsent, s.beatDue = s.spare, false
	s.w.mu.Unlock()
	err := s.send(batch)
	clear(batch)
	s.w.mu.Lock()
	s.spare = batch[:0]
	s.stopped = s.stopped || err != nil
}

func (s *stream) send(batch []outgoing) error {
	if len(batch) == 0 {
		return s.pipe.Send(packet.AppendHeartbeat)
	}
	for _, out := range batch {
		if err := s.pipe.QueuePacket(out.head, out.data); err != nil {
			return err
		}
	}
	return s.pipe.Flush()
}

func (s *stream) startTimerLocked() {
	s.timer = time.AfterFunc(s.w.io.cfg.IdleClose/idleTicks, s.tick)
}

func (s *stream) tick() {
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	if s.finished || s.stopped {
		return
	}
	cfg := &s.w.io.cfg
	s.age += cfg.IdleClose / idleTicks
	s.quietTicks++
	if s.w.next == s && s.w.current != nil {
		s.quietTicks, s.age = 0, 0 // its time starts with its turn
	}
	if s.quietTicks > idleTicks || s.age >= cfg.BlockAge || s.short && s.age >= cfg.BlockAge/2 {
		s.finishLocked()
		s.w.dispatchLocked()
		return
	}
	s.beatDue = true
	s.kickLocked()
	s.timer.Reset(cfg.IdleClose / idleTicks)
}

// run collects the acks, and then seals the block at the acknowledged length.
func (s *stream) run() {
	bad := s.acks.Collect()
	s.disconnect(bad == nil)
	seal := s.conclude(bad)
	s.w.io.seal(seal)
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	s.releaseDue = !seal.GetRelease()
	s.releaseLocked()
}

// acknowledge completes pieces, and reports whether the ack makes sense.
func (s *stream) acknowledge(ack *packet.Ack) bool {
	w := s.w
	w.mu.Lock()
	defer w.mu.Unlock()
	if ack.Seq > s.seq-uint64(len(s.unsent)) || ack.Last != (s.finished && ack.Seq == s.seq) {
		return false
	}
	s.synced = max(s.synced, ack.Synced)
	for ; s.ackedSeq < ack.Seq && len(s.unacked) > 0 && !s.abandoned; s.ackedSeq++ {
		p, offset := s.unacked[0], s.acked
		s.unacked[0], s.unacked = nil, s.unacked[1:]
		s.acked += packet.Pad(uint64(len(p.data)))
		s.held++
		p.holder = s
		p.finish(Placed{s.block, offset, min(s.synced, s.acked)}, nil)
		w.failures, w.refusals = 0, nil
	}
	w.dispatchLocked()
	return true
}

// disconnect returns once nobody reads the pieces' data any more.
func (s *stream) disconnect(clean bool) {
	s.w.mu.Lock()
	s.stopped = true
	s.timer.Stop()
	s.w.mu.Unlock()
	s.senders.Wait()
	if s.disarm() && clean {
		s.pipe.Recycle()
	}
	s.cancel()
}

// conclude moves the unacknowledged pieces back to the data queue.
func (s *stream) conclude(bad *link.BadLink) *pb.SealBlock {
	w := s.w
	w.mu.Lock()
	defer w.mu.Unlock()
	s.detachLocked()
	delete(w.streams, s.block)
	w.queue = slices.Concat(s.unacked, w.queue)
	s.unacked, s.unsent = nil, nil
	seal := &pb.SealBlock{Block: s.block, Length: s.acked, Synced: min(s.synced, s.acked), Release: s.held == 0}
	if bad != nil && !s.abandoned && w.io.life.Err() == nil {
		seal.Failed = w.io.blame(s.block, bad)
		if err := w.failedLocked(bad); err != nil {
			w.failQueueLocked(err)
		}
	}
	w.dispatchLocked()
	return seal
}

func (s *stream) releaseLocked() {
	if io := s.w.io; s.releaseDue && s.held == 0 {
		s.releaseDue = false
		io.spawn(func() { io.note(io.cfg.Master.Release(io.life, s.block), "releasing", s.block) })
	}
}
