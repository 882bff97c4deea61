package blockio

import (
	"time"

	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/pb"
)

const (
	maxRequest = 4 << 20
	// A range up to smallRange joins a request that is made anyway, rather than
	// cost another for the sake of a nearer replica.
	smallRange = 64 << 10
)

// request is what one node is asked for at once.
type request struct {
	at    *pb.Location
	wants []want
	size  int
}

func (r *request) takes(at *pb.Location, w want) bool {
	return r.at.GetNode() == at.GetNode() && len(r.wants) < packet.MaxSpans && r.size+len(w.Buf) <= maxRequest
}

// plan groups wants into requests. avoidedUntil gives the zero time for a good
// node. The wants that have tried all their replicas are returned as stuck.
func plan(wants []want, avoidedUntil func(node uint64) time.Time) (requests []request, stuck []want) {
	for _, w := range wants {
		at := choose(w, requests, avoidedUntil)
		if at == nil {
			stuck = append(stuck, w)
			continue
		}
		i := requestFor(requests, at, w)
		if i < 0 {
			i, requests = len(requests), append(requests, request{at: at})
		}
		requests[i].wants = append(requests[i].wants, w)
		requests[i].size += len(w.Buf)
	}
	return requests, stuck
}

func requestFor(requests []request, at *pb.Location, w want) int {
	for i := len(requests) - 1; i >= 0; i-- {
		if requests[i].takes(at, w) {
			return i
		}
	}
	return -1
}

// choose picks the first good untried replica, or else the one whose failure is oldest.
func choose(w want, requests []request, avoidedUntil func(node uint64) time.Time) (best *pb.Location) {
	var bestUntil time.Time
	for _, at := range w.replicas {
		if w.verdictOf(at.GetNode()) != packet.OK {
			continue
		}
		until := avoidedUntil(at.GetNode())
		if until.IsZero() && len(w.Buf) <= smallRange && requestFor(requests, at, w) >= 0 {
			return at
		}
		if best == nil || until.Before(bestUntil) {
			best, bestUntil = at, until
		}
	}
	return best
}
