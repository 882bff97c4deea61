package transfer

import (
	"sync"
	"time"

	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/packet/link"
)

// The two parties whose progress an ack sums up.
const (
	local = iota
	downstream
)

// mark is how far a party has got.
type mark struct {
	seq, synced uint64
	last        bool
}

// acker is all that a node sends upstream. Whichever party completes a packet
// sends its ack, so no goroutine is woken for it.
//
// Heartbeats come from a timer, whatever the disk or the next node is doing.
// Silence therefore means that this very node is frozen or cut off, and its
// upstream neighbour, the only one to hear it, blames the right one.
type acker struct {
	conn     *link.Conn
	interval time.Duration
	stall    time.Duration

	mu      sync.Mutex
	timer   *time.Timer
	marks   [2]mark
	ack     packet.Ack // the latest one
	ended   bool
	failure error
	onDisk  bool
	stalled time.Duration
}

// newAcker starts the heartbeats for a pipeline of so many nodes from here on.
func (s *Server) newAcker(c *link.Conn, nodes int) *acker {
	a := &acker{conn: c, interval: s.cfg.Silence / link.Beats, stall: s.cfg.Stall}
	a.ack.Statuses = make([]packet.Status, nodes)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.timer = time.AfterFunc(a.interval, a.beat)
	return a
}

func (a *acker) beat() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ended {
		return
	}
	a.timer.Reset(a.interval)
	if a.onDisk {
		a.stalled += a.interval
	}
	if a.stalled > a.stall {
		a.failLocked(0, packet.DiskError)
	} else if err := a.conn.Send(packet.AppendHeartbeat); err != nil {
		a.endLocked(err)
	}
}

// enterDisk starts the clock on a disk call; leaveDisk stops it.
func (a *acker) enterDisk() { a.setOnDisk(true) }
func (a *acker) leaveDisk() { a.setOnDisk(false) }

func (a *acker) setOnDisk(on bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.onDisk, a.stalled = on, 0
}

// opened acknowledges the set-up.
func (a *acker) opened() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sendLocked()
}

// advance records a party's progress, and acknowledges what both have done.
func (a *acker) advance(party int, m mark) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.marks[party] = m
	if len(a.ack.Statuses) > 1 {
		other := a.marks[1-party]
		m = mark{min(m.seq, other.seq), min(m.synced, other.synced), m.last && other.last}
	}
	if m.seq > a.ack.Seq || m.last {
		a.ack.Seq, a.ack.Synced, a.ack.Last = m.seq, m.synced, m.last
		a.sendLocked()
	}
}

func (a *acker) sendLocked() {
	if a.ended {
		return
	}
	if err := a.conn.Send(a.ack.Append); err != nil || a.ack.Last {
		a.endLocked(err)
	}
}

// fail names the first bad link, counted from this node. Nothing is sent after it.
func (a *acker) fail(index int, status packet.Status) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.failLocked(index, status)
}

func (a *acker) failLocked(index int, status packet.Status) {
	if !a.ended {
		a.ack.Statuses = append(a.ack.Statuses[:index], status)
		a.sendLocked()
		a.endLocked(status)
	}
}

// end stops the acker without a word.
func (a *acker) end(cause error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.endLocked(cause)
}

func (a *acker) endLocked(cause error) {
	if !a.ended {
		a.ended, a.failure = true, cause
		a.timer.Stop()
	}
}

func (a *acker) err() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.failure
}
