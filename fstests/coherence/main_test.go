// Package coherence_test checks that two mounts behave as one filesystem: what
// has returned on one is seen by the next call on the other.
package coherence_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
)

func TestMain(m *testing.M) { probe.Main(m) }

const (
	page = 4096
	mib  = 1 << 20
)

// scaled picks the size of a run.
func scaled[T any](quick, soak T) T {
	if probe.Soak {
		return soak
	}
	return quick
}

// together runs workers at once, the even ones in a and the odd ones in b.
func together(t *testing.T, workers int, a, b probe.Dir, work func(worker int, dir probe.Dir) error) {
	t.Helper()
	var group errgroup.Group
	for worker := range workers {
		group.Go(func() error { return work(worker, []probe.Dir{a, b}[worker%2]) })
	}
	require.NoError(t, group.Wait())
}

// blocked starts a call, and checks that it does not return at once.
func blocked(t *testing.T, call func() error) <-chan error {
	t.Helper()
	result := make(chan error, 1)
	go func() { result <- call() }()
	stillBlocked(t, result)
	return result
}

func stillBlocked(t *testing.T, result <-chan error) {
	t.Helper()
	select {
	case err := <-result:
		t.Fatalf("the call did not wait, and gave %v", err)
	case <-time.After(100 * time.Millisecond):
	}
}

func outcome(t *testing.T, result <-chan error) error {
	t.Helper()
	select {
	case err := <-result:
		return err
	case <-time.After(cluster.Patience):
		t.Fatal("the call still waits")
		return nil
	}
}
