// Package filelock keeps the advisory locks of one file. The master uses it for
// the locks of all sessions, and a client for its own.
package filelock

import (
	"slices"

	"github.com/dfs/dfs/proto/pb"
)

// MaxPerFile bounds the locks on one file; more are refused with ENOLCK.
const MaxPerFile = 16384

// Lock is a lock on the bytes from Start to End, both included.
type Lock struct {
	Session, Owner uint64
	Start, End     uint64
	Type           pb.Lock_Type
	Flock          bool
	Pid            uint32
}

// FromProto converts from the wire form.
func FromProto(session uint64, l *pb.Lock) Lock {
	return Lock{session, l.GetOwner(), l.GetStart(), l.GetEnd(), l.GetType(), l.GetFlock(), l.GetPid()}
}

// Proto converts to the wire form.
func (l Lock) Proto() *pb.Lock {
	return &pb.Lock{Type: l.Type, Owner: l.Owner, Start: l.Start, End: l.End, Flock: l.Flock, Pid: l.Pid}
}

// SameOwner reports whether one lock replaces the other where they overlap.
func (l Lock) SameOwner(other Lock) bool {
	return l.Session == other.Session && l.Owner == other.Owner && l.Flock == other.Flock
}

func (l Lock) overlaps(other Lock) bool { return l.Start <= other.End && other.Start <= l.End }

func (l Lock) touches(other Lock) bool { return l.End+1 == other.Start || other.End+1 == l.Start }

// Conflicts reports whether the two locks cannot both be held.
func (l Lock) Conflicts(other Lock) bool {
	return l.Type != pb.Lock_UNLOCK && other.Type != pb.Lock_UNLOCK &&
		(l.Type == pb.Lock_EXCLUSIVE || other.Type == pb.Lock_EXCLUSIVE) &&
		l.Flock == other.Flock && !l.SameOwner(other) && l.overlaps(other)
}

// Table is the locks of a file.
type Table []Lock

// Conflict returns a lock that is in the way of want.
func (t Table) Conflict(want Lock) (Lock, bool) {
	if i := slices.IndexFunc(t, want.Conflicts); i >= 0 {
		return t[i], true
	}
	return Lock{}, false
}

// Full reports whether want must be refused for lack of room.
func (t Table) Full(want Lock) bool { return want.Type != pb.Lock_UNLOCK && len(t) >= MaxPerFile }

// Set locks or unlocks a range, splitting and merging the owner's other locks.
func (t *Table) Set(l Lock) {
	var rest Table
	*t = slices.DeleteFunc(*t, func(old Lock) bool {
		switch {
		case !old.SameOwner(l):
			return false
		case old.Type == l.Type && (old.overlaps(l) || old.touches(l)):
			l.Start, l.End = min(l.Start, old.Start), max(l.End, old.End)
			return true
		case !old.overlaps(l):
			return false
		}
		if before := old; old.Start < l.Start {
			before.End = l.Start - 1
			rest = append(rest, before)
		}
		if after := old; old.End > l.End {
			after.Start = l.End + 1
			rest = append(rest, after)
		}
		return true
	})
	*t = append(*t, rest...)
	if l.Type != pb.Lock_UNLOCK {
		*t = append(*t, l)
	}
}

// Proto converts to the wire form.
func (t Table) Proto() []*pb.Lock {
	list := make([]*pb.Lock, len(t))
	for i, l := range t {
		list[i] = l.Proto()
	}
	return list
}
