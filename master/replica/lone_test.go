package replica

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/replica/writeset"
)

// onlyOnDemand turns off the timers that would hide a missing wake-up.
func onlyOnDemand(t *tuning) { t.syncDelay, t.applyInterval = time.Hour, time.Hour }

func TestFlushMakesHeldAndOnlyASyncMakesDurable(t *testing.T) {
	_, g := newCluster(t, 1, onlyOnDemand).leader()
	g.r.syncMu.Lock()
	index := mustSet(t, g, "a", "1")
	require.Less(t, g.Held(), index)
	g.Flush()
	require.Equal(t, index, g.Held())
	require.Less(t, g.durable.get(), index)
	g.r.syncMu.Unlock()
	require.NoError(t, g.WaitDurable(testContext(t), index))
}

func TestEntriesReachTheStoreUnasked(t *testing.T) {
	c := newCluster(t, 1)
	c.put(sample("k", 10, 10))
	c.awaitStored(sample("k", 10, 10))
}

func TestRestartKeepsKeysAndHistory(t *testing.T) {
	c := newCluster(t, 1)
	n := c[0]
	first := n.awaitReign()
	index := mustSet(t, first, "k000000", "old")
	want := sample("k", 300, 1000)
	c.put(want)
	eventually(t, "the log is trimmed", func() bool {
		c.put(sample("k", 1, 1000))
		segments, err := filepath.Glob(filepath.Join(n.config.Dir, logName, "*.log"))
		return err == nil && len(segments) <= 3
	})
	last := first.Held()

	for _, stop := range []func(){n.kill, n.shut} {
		stop()
		g := n.start().awaitReign()
		require.Equal(t, want, contents(t, g))
		require.Equal(t, first.ClusterID(), g.ClusterID())
		require.Greater(t, g.Term(), first.Term())
		require.True(t, g.Contains(0, 0))
		require.True(t, g.Contains(first.Term(), index))
		require.True(t, g.Contains(first.Term(), last))
		require.False(t, g.Contains(first.Term(), last+1))
		require.True(t, g.Contains(g.Term(), g.Held()))
		require.False(t, g.Contains(g.Term(), g.Held()+1))
	}
}

func TestLoneMasterMayMove(t *testing.T) {
	old := newNode(t).start()
	cluster{old}.put(sample("k", 3, 3))
	old.shut()
	moved := newNode(t)
	moved.config.Dir = old.config.Dir
	require.Equal(t, sample("k", 3, 3), contents(t, moved.start().awaitReign()))
	require.Equal(t, moved.config.Address, moved.Leader())
	require.Equal(t, []string{moved.config.Address}, moved.Members())
}

func TestAnEndedReignRefusesEverything(t *testing.T) {
	n := newNode(t).start()
	r, g := n.Replica, n.awaitReign()
	index := mustSet(t, g, "a", "1")
	open := g.Begin()
	n.shut()

	<-g.Context().Done()
	<-r.Done()
	require.NoError(t, r.Err())
	require.Nil(t, open.Get([]byte("b")))
	open.Set([]byte("b"), []byte("2"))
	_, err := open.Commit()
	require.ErrorIs(t, err, ErrDeposed)
	require.ErrorIs(t, g.WaitHeld(t.Context(), index), ErrDeposed)
	require.ErrorIs(t, g.WaitDurable(t.Context(), index+1), ErrDeposed)
	require.ErrorIs(t, g.Confirm(t.Context()), ErrDeposed)
	_, err = r.AwaitReign(t.Context())
	require.ErrorIs(t, err, ErrClosed)
}

func TestFailedTransactionsLeaveNothing(t *testing.T) {
	g := newNode(t).start().awaitReign()
	index := mustSet(t, g, "a", "1")
	for want, spoil := range map[string]func(kv.Txn){
		"nonsense":          func(tx kv.Txn) { tx.Fail(errors.New("nonsense")) },
		"has 0 bytes":       func(tx kv.Txn) { tx.Set([]byte("b"), nil) },
		"has 1048576 bytes": func(tx kv.Txn) { tx.Set([]byte("b"), make([]byte, 1<<20)) },
		"reserved":          func(tx kv.Txn) { tx.Delete([]byte("0")) },
		"too long":          func(tx kv.Txn) { tx.Delete(bytes.Repeat([]byte("b"), 70_000)) },
		"over the limit": func(tx kv.Txn) {
			for i := range uint64(writeset.MaxKeys) {
				tx.Delete(kv.Inodes.Key(i))
			}
		},
	} {
		tx := g.Begin()
		tx.Set([]byte("a"), []byte("2"))
		spoil(tx)
		_, err := tx.Commit()
		require.ErrorContains(t, err, want)
		require.Equal(t, map[string]string{"a": "1"}, contents(t, g))
	}
	newest, err := g.Begin().Commit()
	require.NoError(t, err)
	require.Equal(t, index, newest)
}

func TestTheLargestWriteSetsReachTheStore(t *testing.T) {
	n := newNode(t).start()
	g := n.awaitReign()
	want := map[string]string{}
	for _, writes := range []map[string]string{
		sample("a", writeset.MaxKeys, writeset.MaxBytes/writeset.MaxKeys-7),
		sample("b", 4, 999_999),
	} {
		tx := g.Begin()
		for key, value := range writes {
			tx.Set([]byte(key), []byte(value))
		}
		_, err := tx.Commit()
		require.NoError(t, err)
		maps.Copy(want, writes)
	}
	require.NoError(t, g.waitApplied(testContext(t), g.newest.Load()))
	require.True(t, maps.Equal(want, n.stored()))
}

func TestThrottleWaitsForTheStore(t *testing.T) {
	n, g := newCluster(t, 1, onlyOnDemand, func(t *tuning) { t.maxWeight = 1000 }).leader()
	n.storeMu.Lock()
	require.NoError(t, g.Throttle(t.Context()))
	mustSet(t, g, "a", victimValue(1))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	err := g.Throttle(ctx)
	n.storeMu.Unlock()
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NoError(t, g.Throttle(testContext(t)))
	require.Len(t, n.stored(), 1)
}

func TestConcurrentCallersSeeEachOthersWrites(t *testing.T) {
	_, g := newCluster(t, 1, func(t *tuning) { t.applyWeight = 1 }).leader()
	const callers, rounds = 8, 200
	var mu sync.Mutex
	var running sync.WaitGroup
	for caller := range callers {
		running.Go(func() {
			for round := range rounds {
				mu.Lock()
				tx := g.Begin()
				key := fmt.Append(nil, "k", round%100)
				tx.Set(key, append(bytes.Clone(tx.Get(key)), 'x'))
				index, err := tx.Commit()
				mu.Unlock()
				g.Flush()
				if caller == 0 && err == nil {
					err = g.WaitDurable(t.Context(), index)
				}
				if err != nil || g.Held() < index {
					t.Errorf("entry %d is not held: %v", index, err)
				}
			}
		})
	}
	running.Wait()
	found := contents(t, g)
	require.Len(t, found, 100)
	for _, value := range found {
		require.Len(t, value, callers*rounds/100)
	}
}

func TestFullFollowsTheDisk(t *testing.T) {
	var free atomic.Int64
	free.Store(1 << 30)
	c := newCluster(t, 1, func(t *tuning) { t.freeSpace = func(string) (int64, error) { return free.Load(), nil } })
	_, g := c.leader()
	require.False(t, g.Full())
	free.Store(0)
	eventually(t, "it is full", g.Full)
	c.put(sample("k", 1, 1))
	free.Store(1 << 30)
	eventually(t, "it has room", func() bool { return !g.Full() })
}

func TestDamagedDirectoriesAreRefused(t *testing.T) {
	flip := func(path string, offset int) error {
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		data[offset] ^= 1
		return os.WriteFile(path, data, 0o600)
	}
	for want, damage := range map[string]func(dir string) error{
		"has a store but no log": func(dir string) error { return os.RemoveAll(filepath.Join(dir, logName)) },
		"store-1 is missing":     func(dir string) error { return os.RemoveAll(filepath.Join(dir, "store-1")) },
		"the log is damaged":     func(dir string) error { return flip(filepath.Join(dir, logName, "00000001.log"), 500) },
		"store-1 is damaged":     func(dir string) error { return flip(filepath.Join(dir, "store-1", "000001.sst"), 10_000) },
	} {
		t.Run(want, func(t *testing.T) {
			c := newCluster(t, 1)
			c.put(sample("k", 20, 1000))
			c.awaitStored(sample("k", 20, 1000))
			c[0].shut()
			require.NoError(t, damage(c[0].config.Dir))
			for range 2 {
				_, err := Open(c[0].config)
				require.ErrorContains(t, err, want)
				require.ErrorContains(t, err, "restore a backup")
			}
		})
	}
}

func TestBadConfigurationsAreRefused(t *testing.T) {
	for want, cfg := range map[string]Config{
		"needs an address":   {},
		"exclude each other": {Address: "a:1", Peers: []string{"a:1"}, Join: "b:1"},
		"lacks this master":  {Address: "a:1", Peers: []string{"b:1", "c:1"}},
		"own address":        {Address: "a:1", Join: "a:1"},
	} {
		cfg.Dir = t.TempDir()
		_, err := Open(cfg)
		require.ErrorContains(t, err, want)
	}
}

// BenchmarkCreate has the reads and writes of creating a file.
func BenchmarkCreate(b *testing.B) {
	for _, masters := range []int{1, 3} {
		for name, wait := range map[string]func(*Reign, context.Context, uint64) error{
			"held": (*Reign).WaitHeld, "durable": (*Reign).WaitDurable,
		} {
			b.Run(fmt.Sprint(masters, "/", name), func(b *testing.B) {
				_, g := newCluster(b, masters, func(t *tuning) { *t = defaultTuning }).leader()
				value := make([]byte, 60)
				b.ReportAllocs()
				for i := uint64(2); b.Loop(); i++ {
					throttled := g.Throttle(b.Context())
					tx := g.Begin()
					for _, key := range [][]byte{kv.Inodes.Key(1), kv.Names.Key(1, i*0x9e3779b97f4a7c15), kv.Outcomes.Key(1, i%64), kv.Inodes.Key(i)} {
						tx.Get(key)
						tx.Set(key, value)
					}
					tx.Set(kv.Listings.Key(1, i), value)
					tx.Scan(kv.Extents.Key(i), nil, func(_, _ []byte) bool { return true })
					index, err := tx.Commit()
					if err := errors.Join(throttled, err, wait(g, b.Context(), index)); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
