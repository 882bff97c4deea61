package vfs

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/dfs/dfs/client/blockio"
	"github.com/dfs/dfs/internal/meter"
	"github.com/dfs/dfs/proto/pb"
)

// Stats counts a client's traffic.
type Stats struct {
	MasterCalls uint64
	// Recalls counts the leases that the master asked back, and Reconnects the times that it was lost.
	Recalls, Reconnects uint64
	blockio.Stats
}

type meters struct {
	// calls times the requests to the master, except waits for locks.
	calls   meter.Histogram
	recalls atomic.Uint64
}

// Stats returns the counts so far.
func (v *FS) Stats() Stats {
	return Stats{MasterCalls: v.session.Calls(), Recalls: v.meters.recalls.Load(), Reconnects: v.session.Reconnects(), Stats: v.blocks.Stats()}
}

// Traffic returns the counts that heartbeats carry.
func (v *FS) Traffic() *pb.Traffic {
	stats := v.Stats()
	return &pb.Traffic{
		AgeNanos: int64(v.session.Now()), Requests: stats.MasterCalls, WrittenBytes: stats.BytesWritten,
		ReadBytes: stats.BytesRead, ShortCircuitBytes: stats.ShortCircuitBytes,
		Calls: v.meters.calls.Latency(), Reads: v.blocks.ReadLatency(),
	}
}

// timeCall measures a request by the time that it carries, which saves a clock read.
func (v *FS) timeCall(request *pb.Request) {
	if !request.GetSetLock().GetWait() {
		v.meters.calls.Observe(time.Duration(now() - request.Now))
	}
}

// Serving returns why calls would wait or fail now.
func (v *FS) Serving() error {
	if !v.valid() {
		return errors.New("the client has no session with a master")
	}
	return nil
}

func (h holder) OpenFiles(limit int) *pb.OpenFiles {
	h.mu.Lock()
	defer h.mu.Unlock()
	var open []*inode
	answer := new(pb.OpenFiles)
	for _, n := range h.inodes {
		if n.open != nil {
			open = append(open, n)
			answer.Files, answer.Locks = answer.Files+1, answer.Locks+uint32(len(n.locks.table))
		}
	}
	slices.SortFunc(open, func(a, b *inode) int {
		return cmp.Or(cmp.Compare(len(b.locks.table), len(a.locks.table)), cmp.Compare(a.ino, b.ino))
	})
	for _, n := range open[:min(len(open), limit)] {
		answer.List = append(answer.List, &pb.OpenFile{
			Ino: n.ino, Opens: uint32(n.open.files), Written: n.open.written, Locks: n.locks.table.Describe(),
		})
	}
	return answer
}
