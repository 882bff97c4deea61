package chaos_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/dfs/dfs/fstests/cluster"
)

const (
	// maxGap between faults lets about two be in force at a time.
	maxGap = 1200 * time.Millisecond
	// Most faults are short. One in longOdds outlasts a lease term and the patience with a chunkd.
	shortFault, longFault = 1200 * time.Millisecond, 4500 * time.Millisecond
	longOdds              = 4
)

// storm inflicts the faults of one round. The seed decides them all, but for which
// master leads.
type storm struct {
	*site
	random *rand.Rand
	// deck has each kind as often as its weight says.
	deck    []kind
	active  []*fault
	errands []*errand
	drained *cluster.Process
	// frail is the only machine that loses data in this round, or nil if any may lose
	// power. A failed disk takes synced copies too, which repair needs time to replace.
	frail *machine
	// killed has the machines on which a process ended.
	killed  map[*machine]bool
	journal []string
}

func newStorm(s *site, random *rand.Rand, allowed []kind) *storm {
	st := &storm{site: s, random: random, killed: map[*machine]bool{}}
	if random.IntN(2) == 0 {
		st.frail = s.servers[random.IntN(servers)]
	}
	for _, k := range allowed {
		if k.target != frail || st.frail != nil {
			st.deck = append(st.deck, slices.Repeat([]kind{k}, k.weight)...)
		}
	}
	return st
}

func (st *storm) note(format string, args ...any) {
	st.journal = append(st.journal, time.Now().Format(time.TimeOnly+".000 ")+fmt.Sprintf(format, args...))
}

func (st *storm) upTo(limit time.Duration) time.Duration {
	return time.Duration(st.random.Int64N(int64(limit)))
}

// strike starts one fault, and lets some time pass.
func (st *storm) strike() {
	f := &fault{kind: st.deck[st.random.IntN(len(st.deck))]}
	f.machine = st.aim(f.kind)
	st.healWhere(f.excludes)
	lasts := st.upTo(shortFault)
	if st.random.IntN(longOdds) == 0 {
		lasts = longFault - st.upTo(longFault/2)
	}
	st.note("%v", f)
	f.heal, f.until = f.inflict(st.site, f.machine, st.random), time.Now().Add(lasts)
	st.killed[f.machine] = st.killed[f.machine] || !f.machine.processes[0].Running()
	st.active = append(st.active, f)
	st.pass(st.upTo(maxGap))
}

func (st *storm) aim(k kind) *machine {
	draw := st.random.IntN(masters * servers * clients)
	switch {
	case k.reach == data && st.frail != nil:
		return st.frail
	case k.target == anyClient:
		return st.clients[draw%clients]
	case k.target == anyServer:
		return st.servers[draw%servers]
	case k.target == leader:
		if i := st.leader(); i >= 0 {
			return st.servers[i]
		}
	}
	return st.servers[draw%masters]
}

// pass waits, and heals each fault when its time is up.
func (st *storm) pass(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		st.healWhere(func(f *fault) bool { return time.Now().After(f.until) })
		st.errands = slices.DeleteFunc(st.errands, st.ended)
	}
}

func (st *storm) healWhere(due func(*fault) bool) {
	st.active = slices.DeleteFunc(st.active, func(f *fault) bool {
		if !due(f) {
			return false
		}
		st.note("heal %v", f)
		f.heal()
		return true
	})
}

// finish ends the round at a moment when the cluster may be busy, and heals everything.
func (st *storm) finish(e ending) {
	// Only faults that leave a leader working are left, or there would be little to lose.
	st.healWhere(func(f *fault) bool { return f.target != anyServer && f.target != frail })
	st.awaitWork()
	st.pass(st.upTo(maxGap))
	if e.blackout {
		st.work.ExpectBlackout()
	}
	st.note("%s", e.name)
	e.inflict(st.site)
	for _, m := range st.clients {
		st.killed[m] = st.killed[m] || !m.processes[0].Running()
	}
	for _, m := range st.servers {
		m.disk.Restore()
	}
	st.healWhere(func(*fault) bool { return true })
	st.startAll()
	st.note("all is started")
}

// awaitWork waits until the clients get work done, and the operator is finished.
func (st *storm) awaitWork() {
	const enough = 50
	goal := st.work.Progress().Total() + enough
	st.Await("the workers get on", func() bool {
		st.pass(time.Millisecond)
		return st.work.Progress().Total() >= goal && len(st.errands) == 0
	})
}
