package blockio

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/packet/link"
	"github.com/dfs/dfs/proto/pb"
)

const (
	parallelRequests = 8
	maxReports       = 16
)

// reading is one round of a Read, or a hedge within it.
type reading struct {
	io      *IO
	limit   time.Duration // of silence
	isHedge bool
}

// tryReplicas asks each want's replicas in turn, and returns what none supplied.
func (r reading) tryReplicas(ctx context.Context, wants []want) (left []want) {
	for len(wants) > 0 && r.io.interrupted(ctx) == nil {
		requests, stuck := plan(wants, r.io.avoided.expiry)
		left, wants = append(left, stuck...), r.fetchAll(ctx, requests)
	}
	return append(left, wants...)
}

func (r reading) fetchAll(ctx context.Context, requests []request) []want {
	if len(requests) == 1 {
		return r.fetch(ctx, requests[0])
	}
	ctx.Done() // a FUSE request learns from this that it is about to block
	left := make([][]want, len(requests))
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for i, req := range requests {
		group.Go(func() error {
			left[i] = r.fetch(ctx, req)
			return nil
		})
	}
	_ = group.Wait()
	return slices.Concat(left...)
}

// fetch makes one request, and returns what is still wanted.
func (r reading) fetch(ctx context.Context, req request) []want {
	io := r.io
	ranges := make([]Range, len(req.wants))
	for i, w := range req.wants {
		ranges[i] = w.Range
	}
	io.count.readRequests.Add(1)
	began := io.count.readTime.Start()
	h := &hedge{reading: r, request: req}
	misses, err := io.pool.Read(ctx, req.at, ranges, h)
	h.stop()
	io.count.readTime.Stop(began)
	switch {
	case err == nil:
		io.avoided.remove(req.at.GetNode())
		io.count.bytesRead.Add(uint64(req.size))
		if len(misses) == 0 {
			io.openLocal(req)
		}
		return io.missed(req, misses)
	case errors.Is(err, errOvertaken):
		io.avoided.add(req.at.GetNode())
		h.deliver()
		return nil
	case io.interrupted(ctx) != nil:
		return req.wants
	}
	if io.avoided.add(req.at.GetNode()) {
		io.cfg.Log.WithError(err).Info("reads avoid a chunkd for a while")
	}
	io.count.failovers.Add(1)
	left := make([]want, len(req.wants))
	for i, w := range req.wants {
		left[i] = w.failedAt(w.Range, req.at.GetNode(), link.StatusOf(err))
	}
	return left
}

// missed acts on what a node answered that it could not supply.
func (io *IO) missed(req request, misses []link.Miss) (left []want) {
	if len(misses) == 0 {
		return nil
	}
	io.count.failovers.Add(1)
	node := req.at.GetNode()
	for i, miss := range misses {
		left = append(left, req.wants[miss.Index].failedAt(miss.Range, node, miss.Status))
		if i > 0 && misses[i-1].Block == miss.Block && misses[i-1].Status == miss.Status {
			continue
		}
		io.locations.demote(miss.Block, node)
		if miss.Status == packet.Corrupt {
			io.reportCorrupt(miss.Block, req.at)
		}
	}
	return left
}

// reportCorrupt does not wait: the read can go on while the master is away.
func (io *IO) reportCorrupt(block uint64, at *pb.Location) {
	io.count.checksumErrors.Add(1)
	io.spawnIn(io.reports, func() {
		io.cfg.Log.Warnf("block %d is corrupt on chunkd %q", block, at.GetAddress())
		io.note(io.cfg.Master.ReportCorrupt(io.life, block, at.GetNode()), "reporting", block)
	})
}
