// Package snapshot makes and deletes snapshots during one reign of a master, on
// request and by schedule. Package history keeps their contents.
//
// A snapshot comes into view only once its bytes are on disk. One that an earlier
// leader left unfinished may have lost some, and is deleted.
package snapshot

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/sirupsen/logrus"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/internal/wake"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

const (
	// Limit is the most snapshots at one time.
	Limit = 1000
	// syncPatience is how long a new snapshot waits for the chunkds.
	syncPatience = 40 * time.Second
)

// Host is the master that a Manager runs in.
type Host interface {
	// Change runs a transaction under the master's mutex, and commits unless it fails.
	Change(func(*namespace.Tx) error) (index uint64, err error)
	WaitDurable(ctx context.Context, index uint64) error
	// Held, called in a transaction, reports whether a client holds an inode with the tag.
	Held(tag uint64) bool
	// Withdraw returns once no client uses what it had cached of the inodes with the tag.
	Withdraw(ctx context.Context, tag uint64) error
	// Full reports whether the master's disk is.
	Full() bool
}

// Blocks is the block map.
type Blocks interface {
	Unsynced(kv.Txn) []*pb.BlockMark
	SyncExisting(context.Context, []*pb.BlockMark) error
}

// Manager is safe for concurrent use. Its errors are gRPC statuses, unless the reign
// has ended.
type Manager struct {
	host   Host
	blocks Blocks
	log    logrus.FieldLogger
	// reign bounds work that must be finished even if its caller leaves.
	reign context.Context
	// retired and rescheduled wake the background work.
	retired, rescheduled wake.Signal

	// turn lets one snapshot be made at a time, and guards the last failure.
	turn        chan struct{}
	failedToken uint64
	failure     error
}

// New returns a manager for as long as the reign lasts. The caller must then call Run.
func New(reign context.Context, host Host, blocks Blocks, log logrus.FieldLogger) (*Manager, error) {
	m := &Manager{
		host: host, blocks: blocks, log: log, reign: reign,
		retired: wake.NewSignal(), rescheduled: wake.NewSignal(), turn: make(chan struct{}, 1),
	}
	return m, m.abandon()
}

func unfinished(s *pb.Snapshot) bool { return s.State == pb.Snapshot_CREATING }

// Run keeps the schedules and returns space, until the reign ends.
func (m *Manager) Run() {
	var work sync.WaitGroup
	work.Go(m.keepSchedules)
	work.Go(m.returnSpace)
	work.Wait()
}

// List returns the snapshots in any state, and the schedules.
func (m *Manager) List() (*pb.SnapshotList, error) {
	list := new(pb.SnapshotList)
	_, err := m.host.Change(func(ns *namespace.Tx) error {
		list.Snapshots, list.Schedules = ns.History.Snapshots(), schedules(ns.KV)
		return nil
	})
	return list, err
}

func checkName(name string, limit int) error {
	if posix.CheckName([]byte(name)) != nil || len(name) > limit || strings.ContainsFunc(name, unicode.IsControl) {
		return status.Errorf(codes.InvalidArgument,
			"%.300q cannot be the name: it must have 1 to %d bytes, no slash or control character, and be neither . nor ..", name, limit)
	}
	return nil
}

// Create makes a snapshot with the name, schedule and token of want. A repeated
// call with the same token has the result of the first.
func (m *Manager) Create(ctx context.Context, want *pb.Snapshot) (*pb.Snapshot, error) {
	if err := checkName(want.Name, posix.MaxName); err != nil {
		return nil, err
	}
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if want.Token != 0 && want.Token == m.failedToken {
		return nil, m.failure
	}
	s, err := m.create(want)
	if err != nil {
		m.failedToken, m.failure = want.Token, err
		return nil, err
	}
	return s, nil
}

func (m *Manager) create(want *pb.Snapshot) (s *pb.Snapshot, err error) {
	var marks []*pb.BlockMark
	index, err := m.host.Change(func(ns *namespace.Tx) (err error) {
		s, err = m.begin(ns, want)
		marks = m.blocks.Unsynced(ns.KV)
		return err
	})
	if err == nil && unfinished(s) {
		index, err = m.publish(s, marks)
	}
	if err != nil {
		return nil, err
	}
	return s, m.announce(index, posix.SnapshotsDirTag)
}

// begin returns a new snapshot, or the one that an earlier try has made.
func (m *Manager) begin(ns *namespace.Tx, want *pb.Snapshot) (*pb.Snapshot, error) {
	count := 0
	for _, s := range ns.History.Snapshots() {
		switch {
		case s.State == pb.Snapshot_DELETING:
		case s.Name != want.Name:
			count++
		case s.Token != 0 && s.Token == want.Token:
			return s, nil
		default:
			return nil, status.Errorf(codes.AlreadyExists, "there is already a snapshot named %q", s.Name)
		}
	}
	s := &pb.Snapshot{Id: ns.NewID(), Name: want.Name, Schedule: want.Schedule, Token: want.Token, Created: ns.Now}
	switch {
	case m.host.Full():
		return nil, status.Error(codes.ResourceExhausted, "the master's disk is full")
	case count >= Limit:
		return nil, status.Errorf(codes.ResourceExhausted, "there are %d snapshots, which is the limit; delete one first", Limit)
	case !ns.History.Begin(s, m.host.Held):
		return nil, status.Error(codes.ResourceExhausted, "too many deleted snapshots are still being cleared")
	}
	return s, nil
}

func (m *Manager) publish(s *pb.Snapshot, marks []*pb.BlockMark) (index uint64, err error) {
	ctx, cancel := context.WithTimeout(m.reign, syncPatience)
	defer cancel()
	if failure := m.blocks.SyncExisting(ctx, marks); failure != nil {
		if err := m.abandon(); err != nil {
			return 0, err
		}
		if errors.Is(failure, context.DeadlineExceeded) {
			failure = errors.New("their chunkds do not answer; see `dfs status`")
		}
		return 0, status.Errorf(codes.Aborted, "no snapshot was made, because recent writes could not be put on disk: %v", failure)
	}
	return m.host.Change(func(ns *namespace.Tx) error {
		ns.History.Publish(s, ns.Now)
		return nil
	})
}

// announce returns once a change is on disk, and no client has an older view of the tags.
func (m *Manager) announce(index uint64, tags ...uint64) error {
	for _, tag := range tags {
		if err := m.host.Withdraw(m.reign, tag); err != nil {
			return err
		}
	}
	return m.host.WaitDurable(m.reign, index)
}

// Delete takes a snapshot, as it was listed, out of view. It may be gone already.
func (m *Manager) Delete(listed *pb.Snapshot) error {
	index, err := m.host.Change(func(ns *namespace.Tx) error {
		switch s := ns.History.Snapshot(listed.Id); {
		case s == nil:
		case s.Tag != listed.Tag || unfinished(s):
			return status.Errorf(codes.FailedPrecondition, "snapshot %q is not as it was listed, or is still being made", s.Name)
		case s.State == pb.Snapshot_READY:
			ns.History.Retire(s, ns.Now)
		}
		return nil
	})
	if err != nil {
		return err
	}
	m.retired.Raise()
	return m.announce(index, posix.SnapshotsDirTag, listed.Tag)
}

// abandon deletes the unfinished snapshots, which no client has seen.
func (m *Manager) abandon() error {
	defer m.retired.Raise()
	_, err := m.host.Change(func(ns *namespace.Tx) error {
		for _, s := range ns.History.Snapshots() {
			if unfinished(s) {
				ns.History.Retire(s, ns.Now)
			}
		}
		return nil
	})
	return err
}

// returnSpace leaves the master to its clients for at least half the time.
func (m *Manager) returnSpace() {
	for m.reign.Err() == nil {
		var worked bool
		started := time.Now()
		_, err := m.host.Change(func(ns *namespace.Tx) error {
			worked = ns.ClearSnapshots()
			return nil
		})
		switch {
		case err != nil && m.reign.Err() == nil:
			m.log.WithError(err).Warn("clearing a deleted snapshot failed, and will be tried again")
			m.await(nil, time.After(retryAfter))
		case worked:
			m.await(nil, time.After(time.Since(started)))
		default:
			m.await(m.retired, nil)
		}
	}
}

func (m *Manager) await(signal <-chan struct{}, timer <-chan time.Time) {
	select {
	case <-m.reign.Done():
	case <-signal:
	case <-timer:
	}
}
