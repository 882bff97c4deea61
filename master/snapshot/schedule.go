package snapshot

import (
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

const (
	// stampLayout follows a schedule's name in those of its snapshots.
	stampLayout = "-2006-01-02T150405Z"
	retryAfter  = time.Minute
)

func scheduleKey(name string) []byte { return append(kv.Schedules.Key(), name...) }

func schedules(tx kv.Txn) (list []*pb.SnapshotSchedule) {
	tx.Scan(kv.Schedules.Key(), nil, func(key, value []byte) bool {
		list = append(list, new(pb.SnapshotSchedule))
		return kv.Decode(tx, key, value, list[len(list)-1])
	})
	return list
}

// SetSchedule adds or replaces a schedule. One that keeps nothing is removed, and
// leaves its snapshots as they are.
func (m *Manager) SetSchedule(s *pb.SnapshotSchedule) error {
	if err := checkName(s.Name, posix.MaxName-len(stampLayout)); err != nil {
		return err
	}
	index, err := m.host.Change(func(ns *namespace.Tx) error {
		if s.Keep == 0 {
			ns.KV.Delete(scheduleKey(s.Name))
			return nil
		}
		kv.Store(ns.KV, scheduleKey(s.Name), s)
		return checkSchedules(schedules(ns.KV))
	})
	if err != nil {
		return err
	}
	m.rescheduled.Raise()
	return m.host.WaitDurable(m.reign, index)
}

func checkSchedules(all []*pb.SnapshotSchedule) error {
	var needed uint64
	for _, s := range all {
		if period := time.Duration(s.PeriodNanos); period < time.Second || period%time.Second != 0 {
			return status.Errorf(codes.InvalidArgument, "the period must be a whole number of seconds, not %v", period)
		}
		needed += uint64(s.Keep) + 1 // the oldest goes only once the next is made
	}
	if needed > Limit {
		return status.Errorf(codes.InvalidArgument, "the schedules would need %d snapshots, and the limit is %d", needed, Limit)
	}
	return nil
}

// made lists the snapshots of a schedule, oldest first.
func made(s *pb.SnapshotSchedule, all []*pb.Snapshot) (list []*pb.Snapshot) {
	for _, snapshot := range all {
		if snapshot.Schedule == s.Name && snapshot.State == pb.Snapshot_READY {
			list = append(list, snapshot)
		}
	}
	return list
}

// due reports whether the current period lacks its snapshot. Periods are counted in
// UTC from a Monday's midnight, and missed ones are not made up for.
func due(s *pb.SnapshotSchedule, made []*pb.Snapshot, now time.Time) bool {
	period := time.Duration(s.PeriodNanos)
	return len(made) == 0 || !time.Unix(0, made[len(made)-1].Created).Truncate(period).Equal(now.Truncate(period))
}

// keepSchedules sets no timer while there are none.
func (m *Manager) keepSchedules() {
	for m.reign.Err() == nil {
		now := time.Now()
		list, err := m.List()
		// Looking again within a minute also follows a clock that was set.
		wait := retryAfter
		for _, s := range list.Schedules {
			err = errors.Join(err, m.follow(s, made(s, list.Snapshots), now))
			period := time.Duration(s.PeriodNanos)
			wait = min(wait, now.Truncate(period).Add(period).Sub(now))
		}
		if err != nil && m.reign.Err() == nil {
			m.log.WithError(err).Warn("a schedule of snapshots could not be kept, and will be tried again")
		}
		var timer <-chan time.Time
		if err != nil || len(list.Schedules) > 0 {
			timer = time.After(wait - time.Since(now))
		}
		m.await(m.rescheduled, timer)
	}
}

// follow makes a schedule's snapshot if it is due, and deletes those beyond its number.
func (m *Manager) follow(s *pb.SnapshotSchedule, made []*pb.Snapshot, now time.Time) (failure error) {
	if due(s, made, now) {
		var fresh *pb.Snapshot
		fresh, failure = m.Create(m.reign, &pb.Snapshot{Name: s.Name + now.UTC().Format(stampLayout), Schedule: s.Name})
		if failure == nil {
			made = append(made, fresh)
		}
	}
	for _, old := range made[:max(len(made)-int(s.Keep), 0)] {
		failure = errors.Join(failure, m.Delete(old))
	}
	return failure
}
