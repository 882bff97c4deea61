// Package lease records which sessions hold which inodes, and decides what may be
// granted and what must be recalled. It is soft state, free of I/O and of locking.
package lease

import (
	"slices"
	"time"

	"github.com/dfs/dfs/proto/pb"
)

// Limits bound the read leases. Pins and write leases stand for open files, and
// are not refused.
type Limits struct {
	PerSession, Total int
}

type hold struct {
	session uint64
	stamp   uint64
	level   pb.Level
}

type holder struct {
	inodes map[uint64]struct{}
	// recalls has the unanswered recalls.
	recalls map[uint64]recall
}

type recall struct {
	since time.Time
	keep  pb.Level
}

// Table is the holds of all sessions.
type Table struct {
	limits  Limits
	holds   map[uint64][]hold
	holders map[uint64]*holder
	tagged  tagIndex
	total   int
	stamp   uint64
}

// New returns an empty table.
func New(limits Limits) *Table {
	return &Table{limits: limits, holds: map[uint64][]hold{}, holders: map[uint64]*holder{}, tagged: tagIndex{}}
}

// Len counts the holds.
func (t *Table) Len() int { return t.total }

// Held reports whether any session holds the inode.
func (t *Table) Held(ino uint64) bool { return len(t.holds[ino]) > 0 }

func (t *Table) find(session, ino uint64) *hold {
	holds := t.holds[ino]
	for i := range holds {
		if holds[i].session == session {
			return &holds[i]
		}
	}
	return nil
}

// Level is what the session holds on the inode.
func (t *Table) Level(session, ino uint64) pb.Level {
	if h := t.find(session, ino); h != nil {
		return h.level
	}
	return pb.Level_NONE
}

// Recalling reports whether the session has yet to answer a recall of the inode.
func (t *Table) Recalling(session, ino uint64) bool {
	h := t.holders[session]
	return h != nil && !h.recalls[ino].since.IsZero()
}

// Above lists the other sessions that hold more than level.
func (t *Table) Above(session, ino uint64, level pb.Level) (others []uint64) {
	for _, h := range t.holds[ino] {
		if h.session != session && h.level > level {
			others = append(others, h.session)
		}
	}
	return others
}

// Grant raises the session's hold to at least need, which must be free of
// conflicts, and to a read lease if offer is set and nothing speaks against it.
// A stamp of zero means that nothing was granted.
func (t *Table) Grant(session, ino uint64, need pb.Level, offer bool) (level pb.Level, stamp uint64) {
	if t.Recalling(session, ino) {
		return pb.Level_NONE, 0
	}
	level = max(need, t.Level(session, ino))
	if offer && level < pb.Level_READ && t.hasRoom(session) && t.Above(session, ino, pb.Level_READ) == nil {
		level = pb.Level_READ
	}
	if level == pb.Level_NONE {
		return level, 0
	}
	stamp = t.NewStamp()
	t.Put(session, ino, level, stamp)
	return level, stamp
}

func (t *Table) hasRoom(session uint64) bool {
	h := t.holders[session]
	return t.total < t.limits.Total && (h == nil || len(h.inodes) < t.limits.PerSession)
}

// NewStamp returns a number that names a grant.
func (t *Table) NewStamp() uint64 {
	t.stamp++
	return t.stamp
}

// Put records a hold as it is given.
func (t *Table) Put(session, ino uint64, level pb.Level, stamp uint64) {
	if h := t.find(session, ino); h != nil {
		h.level, h.stamp = level, stamp
		return
	}
	if t.holders[session] == nil {
		t.holders[session] = &holder{inodes: map[uint64]struct{}{}, recalls: map[uint64]recall{}}
	}
	t.holders[session].inodes[ino] = struct{}{}
	t.holds[ino] = append(t.holds[ino], hold{session, stamp, level})
	t.tagged.add(ino)
	t.total++
}

// Recall notes that a hold is wanted back, and returns the message to send, or nil
// if one is still unanswered.
func (t *Table) Recall(session, ino uint64, keep pb.Level, now time.Time) *pb.Recall {
	h := t.find(session, ino)
	if h == nil || t.Recalling(session, ino) {
		return nil
	}
	t.holders[session].recalls[ino] = recall{now, keep}
	return &pb.Recall{Ino: ino, Stamp: h.stamp, Keep: keep}
}

// Overdue reports whether the session has not answered a recall made before then.
func (t *Table) Overdue(session uint64, then time.Time) bool {
	if h := t.holders[session]; h != nil {
		for _, r := range h.recalls {
			if r.since.Before(then) {
				return true
			}
		}
	}
	return false
}

// Return lowers a hold, unless it was granted again since that stamp.
func (t *Table) Return(session, ino, stamp uint64, keep pb.Level) {
	if h := t.find(session, ino); h != nil && h.stamp == stamp {
		t.Lower(session, ino, keep)
	}
}

// Lower lowers a hold. That settles its recall only if it goes as far as was asked,
// or a client could put off the deadline for ever.
func (t *Table) Lower(session, ino uint64, keep pb.Level) {
	h := t.find(session, ino)
	if h == nil {
		return
	}
	h.level = min(h.level, keep)
	if recalls := t.holders[session].recalls; h.level <= recalls[ino].keep {
		delete(recalls, ino)
	}
	if h.level > pb.Level_NONE {
		return
	}
	delete(t.holders[session].inodes, ino)
	t.total--
	if rest := slices.DeleteFunc(t.holds[ino], func(h hold) bool { return h.session == session }); len(rest) > 0 {
		t.holds[ino] = rest
	} else {
		delete(t.holds, ino)
		t.tagged.remove(ino)
	}
}

// Drop removes every hold of the session.
func (t *Table) Drop(session uint64) {
	if h := t.holders[session]; h != nil {
		for ino := range h.inodes {
			t.Lower(session, ino, pb.Level_NONE)
		}
		delete(t.holders, session)
	}
}
