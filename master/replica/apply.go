package replica

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"

	"github.com/dfs/dfs/internal/wake"
	"github.com/dfs/dfs/master/replica/store"
	"github.com/dfs/dfs/proto/pb"
)

const (
	// A check of the store is followed by a rest of scrubRest times its length,
	// within these bounds.
	scrubRest, minScrubRest, maxScrubRest = 500, 5 * time.Second, time.Hour
	// scrubWait is how long Open waits for the first check of the store. That of
	// a large one goes on in the background.
	scrubWait = 2 * time.Second
)

func (r *Replica) keepApplying() {
	ticker := time.NewTicker(r.tuning.applyInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-r.applyNow:
		case <-r.ctx.Done():
			return
		}
		r.apply()
	}
}

// hurryStore has the entries up to index applied as soon as Raft allows, which is
// once they are durable and this member has synced them. It runs under mu.
func (r *Replica) hurryStore(index uint64) {
	if index > r.applyBy {
		r.applyBy = index
		r.applyNow.Raise()
	}
}

// apply moves the backlog into the store, and trims the log.
func (r *Replica) apply() {
	r.storeMu.Lock()
	defer r.storeMu.Unlock()
	r.checkSpace()
	if s := r.currentStore(); s != nil && s.Err() != nil {
		r.stop(fmt.Errorf("%w; %s", s.Err(), repairAdvice))
	}
	var entries []*raftpb.Entry
	if r.do(func() { entries = r.backlog }) != nil || len(entries) == 0 {
		return
	}
	for len(entries) > 0 {
		n, err := r.applyBatch(entries)
		if !r.check(err) {
			return
		}
		entries = entries[n:]
	}
	r.check(r.trim())
}

func (r *Replica) checkSpace() {
	wasFull := r.reserve.Spent()
	r.check(r.reserve.Check())
	if r.reserve.Spent() && !wasFull {
		r.log.Warnf("the disk of %s is nearly full: only deleting works until it has room", r.cfg.Dir)
	}
}

// applyBatch writes as many of the entries as fit one transaction.
func (r *Replica) applyBatch(entries []*raftpb.Entry) (n int, err error) {
	r.mu.Lock()
	s, next := r.store, proto.CloneOf(r.saved)
	r.mu.Unlock()
	var batch store.Batch
	weight := 0
	for ; n < len(entries) && batch.Fits(writesOf(entries[n])); n++ {
		if err := addEntry(&batch, next, entries[n]); err != nil {
			return 0, err
		}
		weight += writesOf(entries[n]).Weight()
	}
	if err := s.Write(&batch, next); err != nil {
		return 0, err
	}
	return n, r.do(func() {
		r.saved, r.backlog = next, slices.Clone(r.backlog[n:])
		r.backlogWeight -= weight
		if r.reign != nil {
			r.reign.weight.Add(int64(-weight))
			r.reign.applied.raise(next.Index)
		}
	})
}

func addEntry(batch *store.Batch, checkpoint *pb.RaftCheckpoint, e *raftpb.Entry) error {
	if err := batch.Add(writesOf(e)); err != nil {
		return fmt.Errorf("log entry %d: %w", e.GetIndex(), err)
	}
	_, err := extend(checkpoint, e)
	return err
}

func (r *Replica) trim() error {
	var applied uint64
	var keep int
	err := r.do(func() {
		applied, keep = r.saved.Index, r.segmentsToKeep()
		// A later record is what tells damage to the last ones from a torn tail.
		r.check(r.wal.Append(r.state, nil))
	})
	if err != nil {
		return err
	}
	dropped, err := r.wal.Trim(applied, keep)
	if err != nil {
		return err
	}
	return r.do(func() {
		if err := r.entries.Compact(dropped); !errors.Is(err, raft.ErrCompacted) {
			r.check(err)
		}
	})
}

func (r *Replica) segmentsToKeep() int {
	if len(r.head.Members) == 1 {
		return 0
	}
	keep := r.tuning.keptSegments
	r.raft.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		if r.role == raft.StateLeader && r.isLive(id) && progress.Match < r.saved.Index {
			keep = 4 * r.tuning.keptSegments
		}
	})
	return keep
}

// startScrubbing checks the store's checksums now and then, and stops the
// replica if they fail.
func (r *Replica) startScrubbing() error {
	checked := wake.NewSignal()
	r.workers.Go(func() {
		for r.ctx.Err() == nil {
			started := time.Now()
			r.scrub()
			checked.Raise()
			r.sleep(min(max(scrubRest*time.Since(started), minScrubRest), maxScrubRest))
		}
	})
	select {
	case <-checked:
	case <-time.After(scrubWait):
	}
	return r.stopped()
}

func (r *Replica) scrub() {
	if s := r.currentStore(); s != nil {
		if err := s.Verify(); err != nil && !errors.Is(err, store.ErrClosed) {
			r.stop(fmt.Errorf("%w; %s", err, repairAdvice))
		}
	}
}

func (r *Replica) currentStore() *store.Store {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.store
}

// sleep ends early if the replica stops.
func (r *Replica) sleep(d time.Duration) {
	_ = wake.Sleep(r.ctx, d) // callers look at ctx themselves
}
