package lease

import (
	"maps"
	"time"
)

// calm is how long a directory must go without being fought over before it is
// leased again.
const calm = time.Second

// Contention keeps read leases off directories that one session changes while
// others use them. Recalling such a lease waits out the kernel's cached names,
// which costs far more than the lookups that the lease saves.
type Contention map[uint64]*contest

type contest struct {
	until   time.Time
	changer uint64
	// repeated is set by a second recall; a single change is no contest.
	repeated bool
	// shared is set once another session has come by since the last change.
	shared bool
}

// Recalled notes that a change by the session had to recall a lease on dir.
func (c Contention) Recalled(session, dir uint64, now time.Time) {
	last := c[dir]
	c[dir] = &contest{until: now.Add(calm), changer: session, repeated: last != nil && now.Before(last.until)}
}

// Contended notes a use of dir, and reports whether to withhold a lease.
func (c Contention) Contended(session, dir uint64, changed bool, now time.Time) bool {
	found := c[dir]
	if found == nil || !found.repeated || now.After(found.until) {
		return false
	}
	found.shared = found.shared || session != found.changer
	if changed && found.shared {
		found.until, found.changer, found.shared = now.Add(calm), session, false
	}
	return true
}

// Expire forgets the directories that have calmed down.
func (c Contention) Expire(now time.Time) {
	maps.DeleteFunc(c, func(_ uint64, found *contest) bool { return now.After(found.until) })
}
