package coherence_test

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/probe"
)

// lockKind sets a lock on a whole file. The types are those of fcntl.
type lockKind func(h *probe.Holder, lockType int16, wait bool) error

var lockKinds = map[string]lockKind{
	"flock": flock, "POSIX": recordLock(unix.F_SETLK, unix.F_SETLKW), "OFD": recordLock(unix.F_OFD_SETLK, unix.F_OFD_SETLKW),
}

func flock(h *probe.Holder, lockType int16, wait bool) error {
	how := map[int16]int{unix.F_RDLCK: unix.LOCK_SH, unix.F_WRLCK: unix.LOCK_EX, unix.F_UNLCK: unix.LOCK_UN}[lockType]
	if !wait {
		how |= unix.LOCK_NB
	}
	return h.Flock(how)
}

func recordLock(try, await int) lockKind {
	return func(h *probe.Holder, lockType int16, wait bool) error {
		_, err := h.Fcntl(map[bool]int{false: try, true: await}[wait], unix.Flock_t{Type: lockType})
		return err
	}
}

func (lock lockKind) take(h *probe.Holder) error    { return lock(h, unix.F_WRLCK, false) }
func (lock lockKind) share(h *probe.Holder) error   { return lock(h, unix.F_RDLCK, false) }
func (lock lockKind) release(h *probe.Holder) error { return lock(h, unix.F_UNLCK, false) }

func (lock lockKind) await(h *probe.Holder) func() error {
	return func() error { return lock(h, unix.F_WRLCK, true) }
}

func TestLocks(t *testing.T) {
	t.Parallel()
	pair := probe.StartPair(t)
	for name, lock := range lockKinds {
		for check, run := range map[string]func(*testing.T, probe.Dir, probe.Dir){
			"conflicts": lock.conflicts, "waiters": lock.waiters, "exit": lock.exit, "counter": lock.guardsACounter,
		} {
			pair.Check(name+" "+check, run)
			pair.Check(name+" "+check+" on one mount", func(t *testing.T, a, _ probe.Dir) { run(t, a, a) })
		}
	}
	pair.Check("ranges", lockRanges)
	pair.Check("close of another descriptor", closeOfAnotherDescriptor)
	pair.Check("signal ends a wait", func(t *testing.T, a, b probe.Dir) {
		require.NoError(t, probe.Hold(t, a.Path("f")).Flock(unix.LOCK_EX))
		probe.Shell(t, a, b, `for dir in $A $B; do flock -w 0.1 -E 0 $dir/f false; done`)
	})
}

func (lock lockKind) conflicts(t *testing.T, a, b probe.Dir) {
	first, second := probe.Hold(t, a.Path("f")), probe.Hold(t, b.Path("f"))
	require.NoError(t, lock.take(first))
	require.ErrorIs(t, lock.take(second), unix.EAGAIN)
	require.ErrorIs(t, lock.share(second), unix.EAGAIN)
	require.NoError(t, lock.share(first))
	require.NoError(t, lock.share(second))
	require.ErrorIs(t, lock.take(second), unix.EAGAIN)
	require.NoError(t, lock.release(first))
	require.NoError(t, lock.take(second))
	require.NoError(t, first.WriteAt("locks are advisory", 0))
	require.ErrorIs(t, lock.share(first), unix.EAGAIN)
}

func (lock lockKind) waiters(t *testing.T, a, b probe.Dir) {
	holder, doomed, waiter := probe.Hold(t, a.Path("f")), probe.Hold(t, b.Path("f")), probe.Hold(t, b.Path("f"))
	require.NoError(t, lock.take(holder))
	killed, granted := blocked(t, lock.await(doomed)), blocked(t, lock.await(waiter))
	doomed.Kill()
	require.Error(t, outcome(t, killed))
	require.NoError(t, waiter.Pester())
	require.NoError(t, holder.WriteAt("a waiter does not hold up the holder", 0))
	stillBlocked(t, granted)
	require.NoError(t, lock.release(holder))
	require.NoError(t, outcome(t, granted))
	require.ErrorIs(t, lock.take(holder), unix.EAGAIN)
	require.NoError(t, lock.release(waiter))
	require.NoError(t, lock.take(holder), "the killed waiter was given the lock")
}

func (lock lockKind) exit(t *testing.T, a, b probe.Dir) {
	holder, waiter := probe.Hold(t, a.Path("f")), probe.Hold(t, b.Path("f"))
	require.NoError(t, lock.take(holder))
	granted := blocked(t, lock.await(waiter))
	holder.Kill()
	require.NoError(t, outcome(t, granted))
}

func (lock lockKind) guardsACounter(t *testing.T, a, b probe.Dir) {
	const workers = 4
	each := scaled(25, 1000)
	probe.Put(t, a.Path("f"), "0")
	var holders []*probe.Holder
	for worker := range workers {
		holders = append(holders, probe.Hold(t, []probe.Dir{a, b}[worker%2].Path("f")))
	}
	together(t, workers, a, b, func(worker int, _ probe.Dir) (err error) {
		for h, i := holders[worker], 0; i < each && err == nil; i++ {
			lockErr := lock.await(h)()
			text, readErr := h.Read()
			count, parseErr := strconv.Atoi(text)
			err = cmp.Or(lockErr, readErr, parseErr, h.WriteAt(fmt.Sprint(count+1), 0), lock.release(h))
		}
		return err
	})
	require.Equal(t, fmt.Sprint(workers*each), string(probe.Get(t, b.Path("f"))))
}

func lockRanges(t *testing.T, a, b probe.Dir) {
	first, second := probe.Hold(t, a.Path("f")), probe.Hold(t, b.Path("f"))
	set := func(h *probe.Holder, lockType int16, start, length int64) error {
		_, err := h.Fcntl(unix.F_SETLK, unix.Flock_t{Type: lockType, Start: start, Len: length})
		return err
	}
	require.NoError(t, set(first, unix.F_WRLCK, 10, 90))
	require.NoError(t, set(first, unix.F_UNLCK, 40, 10))
	require.NoError(t, set(second, unix.F_WRLCK, 40, 10))
	require.NoError(t, set(second, unix.F_WRLCK, 100, 0))
	require.ErrorIs(t, set(second, unix.F_RDLCK, 0, 11), unix.EAGAIN)
	held, err := second.Fcntl(unix.F_GETLK, unix.Flock_t{Type: unix.F_RDLCK, Start: 45, Len: 10})
	require.NoError(t, err)
	require.Equal(t, unix.Flock_t{Type: unix.F_WRLCK, Start: 50, Len: 50}, held)
	require.NoError(t, second.Flock(unix.LOCK_EX|unix.LOCK_NB), "flock and record locks are apart")
}

func closeOfAnotherDescriptor(t *testing.T, a, b probe.Dir) {
	for name, want := range map[string]error{"POSIX": nil, "OFD": unix.EAGAIN, "flock": unix.EAGAIN} {
		lock, holder := lockKinds[name], probe.Hold(t, a.Path(name))
		require.NoError(t, lock.take(holder))
		require.NoError(t, probe.Root.Open(a.Path(name), os.O_RDWR))
		other := probe.Hold(t, b.Path(name))
		require.ErrorIs(t, lock.take(other), unix.EAGAIN, name)
		require.NoError(t, holder.Reopen())
		require.Equal(t, want, lock.take(other), name)
	}
}

func TestLocksSurviveAMasterRestart(t *testing.T) {
	t.Parallel()
	pair := probe.StartPair(t)
	var afterwards []func()
	for name, lock := range lockKinds {
		// The master has never heard of the one, and has a waiter for the other.
		quiet, holder, waiter := probe.Hold(t, pair.A.Path(name)), probe.Hold(t, pair.A.Path(name+"2")), probe.Hold(t, pair.B.Path(name+"2"))
		require.NoError(t, cmp.Or(lock.take(quiet), lock.take(holder)))
		granted := blocked(t, lock.await(waiter))
		afterwards = append(afterwards, func() {
			require.ErrorIs(t, lock.share(probe.Hold(t, pair.B.Path(name))), unix.EAGAIN, name)
			stillBlocked(t, granted)
			require.NoError(t, cmp.Or(holder.WriteAt("still mine", 0), lock.release(holder)))
			require.NoError(t, outcome(t, granted))
			require.ErrorIs(t, lock.take(holder), unix.EAGAIN)
		})
	}
	pair.Masters[0].Restart()
	time.Sleep(scaled(0, 6*time.Minute)) // A wait outlasts every timeout.
	for _, check := range afterwards {
		check()
	}
}
