package session

import (
	"slices"
	"syscall"

	"github.com/dfs/dfs/internal/filelock"
	"github.com/dfs/dfs/proto/pb"
)

// replaceLocks sets all the locks of a session on an inode.
func (s *Service) replaceLocks(ss *session, ino uint64, list []*pb.Lock) {
	table := slices.DeleteFunc(s.locks[ino], func(l filelock.Lock) bool { return l.Session == ss.id })
	for _, l := range list[:min(len(list), filelock.MaxPerFile+1)] {
		table = append(table, filelock.FromProto(ss.id, l))
	}
	s.storeLocks(ss, ino, table)
}

func (s *Service) storeLocks(ss *session, ino uint64, table filelock.Table) {
	if s.locks[ino] = table; len(table) == 0 {
		delete(s.locks, ino)
	}
	if slices.ContainsFunc(table, func(l filelock.Lock) bool { return l.Session == ss.id }) {
		ss.locked[ino] = true
	} else {
		delete(ss.locked, ino)
	}
}

// setLock evaluates a lock request. Leases let clients grant locks themselves, so
// those that could hide a conflict are recalled first; the locks come with them.
func (s *Service) setLock(e *evaluation, req *pb.SetLock) error {
	ss, ino := e.conn.session, req.Ino
	want := filelock.FromProto(ss.id, req.Lock)
	if want.Start > want.End || want.Type < pb.Lock_UNLOCK || want.Type > pb.Lock_EXCLUSIVE {
		return syscall.EINVAL
	}
	// A lock outlives the snapshot of its file, and must still be given up.
	if _, err := e.ns.Inode(ino); err != nil && want.Type != pb.Lock_UNLOCK {
		return err
	}
	e.peek = true
	if want.Type != pb.Lock_UNLOCK {
		keep := pb.Level_READ
		if want.Type == pb.Lock_EXCLUSIVE {
			keep = pb.Level_PIN
		}
		if s.recall(ss.id, ino, keep) {
			return parkedError{{ino, keep == pb.Level_PIN}}
		}
		s.displaceLocks(e, ino, want)
	}
	switch held, conflict := s.lockConflict(ino, want, !req.Test); {
	case req.Test && conflict:
		if held.Session != ss.id {
			held.Pid = 0 // it means nothing on another machine
		}
		e.reply.Conflict = held.Proto()
	case req.Test:
	case conflict && req.Wait:
		return parkedError{{ino: ino}}
	case conflict:
		return syscall.EAGAIN
	case s.locks[ino].Full(want):
		return syscall.ENOLCK
	default:
		table := s.locks[ino]
		table.Set(want)
		s.storeLocks(ss, ino, table)
		e.wake = ino
	}
	return nil
}

// lockConflict finds a lock in the way of want. Those of lapsed sessions are not,
// and are taken from them if rob is set.
func (s *Service) lockConflict(ino uint64, want filelock.Lock, rob bool) (filelock.Lock, bool) {
	var lapsed []*session
	for _, held := range s.locks[ino] {
		if !held.Conflicts(want) {
			continue
		}
		holder := s.sessions[held.Session]
		if !holder.record.Lapsed {
			return held, true
		}
		if rob {
			lapsed = append(lapsed, holder)
		}
	}
	for _, holder := range lapsed {
		s.replaceLocks(holder, ino, nil)
		holder.robbed[ino] = true
	}
	return filelock.Lock{}, false
}

// interrupt ends a wait for a lock.
func (s *Service) interrupt(c *call) {
	if c.request.GetSetLock() != nil {
		s.unpark(c)
		s.fail(c, syscall.EINTR, 0)
	}
}
