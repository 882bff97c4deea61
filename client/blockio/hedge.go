package blockio

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/packet/link"
)

const (
	maxHedges = 16
	// A node that trickles is hedged after this many times the delay.
	trickleFactor = 10
)

var errOvertaken = errors.New("another replica answered first")

// hedge is the patience of a request. When the node is slow it reads the same
// ranges from other replicas, into buffers of its own, and ends the request if
// they come first. The request itself stays on its caller's goroutine.
type hedge struct {
	reading
	request request
	cancel  context.CancelFunc // set once the hedge has started
	copies  [][]byte
	won     atomic.Bool
}

// Check implements link.Patience.
func (h *hedge) Check(w link.Wait) error {
	if h.won.Load() {
		return errOvertaken
	}
	if delay := h.io.cfg.HedgeDelay; h.cancel == nil && (w.Silent >= delay || w.Total >= trickleFactor*delay) {
		h.start()
	}
	return link.Limit(h.limit).Check(w)
}

func (h *hedge) start() {
	wants := make([]want, len(h.request.wants))
	for i, w := range h.request.wants {
		wants[i] = w.failedAt(w.Range, h.request.at.GetNode(), packet.Unreachable)
		if choose(wants[i], nil, h.io.avoided.expiry) == nil {
			return
		}
	}
	ctx, cancel := context.WithCancel(h.io.life)
	job := func() { h.run(ctx, wants) }
	// The hedge of a hedge needs no slot, or two slow replicas could fill them all.
	if h.isHedge && h.io.spawn(job) || !h.isHedge && h.io.spawnIn(h.io.hedges, job) {
		h.io.count.hedges.Add(1)
		h.cancel = cancel
	} else {
		cancel()
	}
}

func (h *hedge) run(ctx context.Context, wants []want) {
	for i := range wants {
		wants[i].Buf = make([]byte, len(wants[i].Buf))
		h.copies = append(h.copies, wants[i].Buf)
	}
	r := reading{io: h.io, limit: h.limit, isHedge: true}
	h.won.Store(len(r.tryReplicas(ctx, wants)) == 0)
}

func (h *hedge) stop() {
	if h.cancel != nil {
		h.cancel()
	}
}

// deliver fills the request's ranges after errOvertaken.
func (h *hedge) deliver() {
	for i, w := range h.request.wants {
		copy(w.Buf, h.copies[i])
	}
}
