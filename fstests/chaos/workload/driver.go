// Package workload keeps mounts busy, notes what they acknowledge, and checks that.
//
// It runs in a process of its own. In the test's process, every daemon that is
// started would inherit the open files, and wait for the cluster to close them.
package workload

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/probe"
)

const childVariable = "_DFS_TEST_WORKLOAD"

// Main is the TestMain of a package that uses a Driver.
func Main(m *testing.M) {
	if os.Getenv(childVariable) != "" {
		probe.Serve("Round", new(round))
		return
	}
	probe.Main(m)
}

// Plan describes a round of work.
type Plan struct {
	Seed uint64
	// Dirs is one empty directory, as each client sees it.
	Dirs []string
	// MaxPause bounds the rest that a worker takes between calls.
	MaxPause time.Duration
}

// Progress is the state of the workers.
type Progress struct {
	// Steps counts, for each worker, the steps that succeeded.
	Steps       []int
	Running     int
	LongestStep time.Duration
	// Fenced has, for each client, the calls that gave EIO. They are right only if it lapsed.
	Fenced [][]string
	// Wrong has the results that no fault excuses.
	Wrong []string
}

// Total counts the steps of all workers.
func (p Progress) Total() (total int) {
	for _, steps := range p.Steps {
		total += steps
	}
	return total
}

// Driver runs one round at a time.
type Driver struct {
	t     testing.TB
	child *probe.Child
}

// NewDriver starts the process, which ends with the test.
func NewDriver(t testing.TB) *Driver {
	return &Driver{t, probe.StartChild(t, childVariable+"=1")}
}

func (d *Driver) call(method string, request, reply any) {
	d.t.Helper()
	require.NoError(d.t, d.child.Call("Round."+method, request, reply))
}

// Start returns once the files that the workers share are on disk.
func (d *Driver) Start(plan Plan) { d.call("Start", plan, nil) }

// Progress does not wait for the mounts.
func (d *Driver) Progress() (p Progress) {
	d.call("Progress", true, &p)
	return p
}

// ExpectBlackout says that all servers are about to lose power. From then on, only
// what is synced counts.
func (d *Driver) ExpectBlackout() { d.call("ExpectBlackout", true, nil) }

// Stop has each worker end after its step, and does not wait for that.
func (d *Driver) Stop() { d.call("Stop", true, nil) }

// Verify compares the round's directory, under any mount, with what was acknowledged.
// The workers must have ended.
func (d *Driver) Verify(dir string) error { return d.child.Call("Round.Verify", dir, nil) }

// BeginSnapshot comes before a snapshot is asked for.
func (d *Driver) BeginSnapshot() { d.call("BeginSnapshot", true, nil) }

// EndSnapshot comes after the snapshot is made, and before any blackout.
func (d *Driver) EndSnapshot() { d.call("EndSnapshot", true, nil) }

// VerifySnapshot is Verify for the round's directory in that snapshot.
func (d *Driver) VerifySnapshot(dir string) error {
	return d.child.Call("Round.VerifySnapshot", dir, nil)
}
