package library_test

import (
	"context"
	"io/fs"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
)

// soon bounds a wait that would otherwise never end.
func soon(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), cluster.Patience/4)
	t.Cleanup(cancel)
	return ctx
}

// inFlight returns once call has made a request of the master.
func inFlight(c *cluster.Cluster, cl *client.Client, call func() error) <-chan error {
	result, before := make(chan error, 1), cl.Stats().MasterCalls
	go func() { result <- call() }()
	c.Await("the request is made", func() bool { return cl.Stats().MasterCalls > before })
	return result
}

// contend leaves holder with an exclusive lock that the master knows of.
func contend(t *testing.T, a, b *client.Client) (holder, other *client.File) {
	holder, other = must(a.Create(soon(t), "f")), must(b.Create(soon(t), "f"))
	require.NoError(t, holder.Lock(client.Exclusive))
	require.False(t, must(other.TryLock(client.Exclusive)))
	return holder, other
}

func TestALockGivenUpJustBeforeABreakIsNotClaimedAgain(t *testing.T) {
	for name, giveUp := range map[string]func(*client.File) error{
		"unlock":    (*client.File).Unlock,
		"downgrade": func(f *client.File) error { return f.Lock(client.Shared) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := cluster.Start(t, cluster.Config{})
			line := newRelay(t, c)
			a, b := connect(t, c, client.Config{Masters: line.addr}), connect(t, c, client.Config{})
			holder, heir := contend(t, a, b)
			line.deaf.Store(true)
			result := inFlight(c, a, func() error { return giveUp(holder) })
			require.NoError(t, heir.Lock(client.Shared))
			line.cut()
			require.NoError(t, <-result)
			require.NoError(t, holder.Close())
		})
	}
}

func TestAnAbandonedUnlockOutlastsTheGrace(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{LeaseTerm: 3 * time.Second})
	a, b := connect(t, c, client.Config{}), connect(t, c, client.Config{})
	holder, heir := contend(t, a, b)
	c.Mount().Kill() // the grace waits for this one
	c.Masters[0].Restart()
	must(a.Space(t.Context()))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_ = holder.WithContext(ended).Close()
	require.NoError(t, heir.Lock(client.Exclusive))
}

func TestALockAbandonedDuringABreakIsNotGrantedLater(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	line := newRelay(t, c)
	a, b := connect(t, c, client.Config{Masters: line.addr}), connect(t, c, client.Config{})
	holder, doomed := contend(t, b, a)
	require.NoError(t, holder.Unlock())
	must(holder.WriteString("a lease that the request must wait for"))

	line.mute.Store(true)
	ctx, cancel := context.WithCancel(t.Context())
	result := inFlight(c, a, func() error { return doomed.WithContext(ctx).Lock(client.Exclusive) })
	cancel()
	require.ErrorIs(t, <-result, context.Canceled)
	line.cut()
	must(doomed.Stat())
	require.NoError(t, holder.Lock(client.Exclusive))
}

func TestALockGrantedAfterCloseIsDropped(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	a, b := connect(t, c, client.Config{}), connect(t, c, client.Config{})
	holder, waiter := contend(t, a, b)
	result := inFlight(c, b, func() error { return waiter.Lock(client.Exclusive) })
	require.NoError(t, waiter.Close())
	require.NoError(t, holder.Unlock())
	require.ErrorIs(t, <-result, fs.ErrClosed)
	require.NoError(t, holder.Lock(client.Exclusive))
}

func TestTwoSharersCanBothUpgrade(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	a, b := connect(t, c, client.Config{}), connect(t, c, client.Config{})
	for _, second := range []*client.Client{a, b} {
		files, results := []*client.File{must(a.Create(soon(t), "f")), must(second.Create(soon(t), "f"))}, make(chan error, 2)
		for _, f := range files {
			require.NoError(t, f.Lock(client.Shared))
		}
		for _, f := range files {
			go func() {
				defer f.Close()
				results <- f.Lock(client.Exclusive)
			}()
		}
		require.NoError(t, <-results)
		require.NoError(t, <-results)
	}
}

func TestADirectoryCanBeLocked(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	a, b := connect(t, c, client.Config{}), connect(t, c, client.Config{})
	first, second := must(a.Open(soon(t), "/")), must(b.Open(soon(t), "/"))
	require.NoError(t, first.Lock(client.Exclusive))
	require.False(t, must(second.TryLock(client.Shared)))
	require.NoError(t, first.Close())
	require.True(t, must(second.TryLock(client.Exclusive)))
}
