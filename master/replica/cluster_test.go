package replica

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func copyDir(t *testing.T, from string) string {
	to := filepath.Join(t.TempDir(), "copy")
	require.NoError(t, os.CopyFS(to, os.DirFS(from)))
	return to
}

func TestPeersAgree(t *testing.T) {
	c := newCluster(t, 3)
	c.put(sample("k", 100, 100))
	c.awaitStored(sample("k", 100, 100))
	for _, n := range c {
		require.Equal(t, n.config.Peers, n.Members())
		eventually(t, "it knows the leader", func() bool {
			leader, _ := c.leader()
			return n.Leader() == leader.config.Address
		})
	}
}

// steady makes false elections unlikely on a busy machine, for tests that follow one reign.
func steady(t *tuning) { t.tick = 250 * time.Millisecond }

// settle waits until every follower holds an entry, with nothing left unsynced.
func settle(t *testing.T, c cluster, g *Reign) {
	eventually(t, "every member has synced the log", func() bool {
		index := mustSet(t, g, "settled", "1")
		require.NoError(t, g.WaitDurable(testContext(t), index))
		synced := true
		for _, n := range c {
			n.syncHere()
			require.NoError(t, n.do(func() { synced = synced && n.lastIndex() == index && n.unsynced.writes == 0 }))
		}
		g.do(func() { synced = synced && g.r.heldByAll() == index })
		return synced
	})
}

func TestHeldNeedsEveryVoterButNoSync(t *testing.T) {
	c := newCluster(t, 3, steady)
	leader, g := c.leader()
	settle(t, c, g)
	var index uint64
	func() {
		for _, n := range c {
			n.syncMu.Lock()
			defer n.syncMu.Unlock()
		}
		index = mustSet(t, g, "a", "1")
		require.NoError(t, g.WaitHeld(testContext(t), index))
		require.Less(t, g.durable.get(), index)

		c.without(leader)[0].deaf.Store(true)
		index = mustSet(t, g, "a", "2")
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, g.WaitHeld(ctx, index), context.DeadlineExceeded)
	}()
	require.NoError(t, g.WaitHeld(testContext(t), index))
	require.GreaterOrEqual(t, g.durable.get(), index)
}

func TestAbsentFollowerMakesTheOthersSyncAtOnce(t *testing.T) {
	for name, remove := range map[string]func(*node){"dead": (*node).kill, "frozen": func(n *node) { n.deaf.Store(true) }} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 3, steady)
			leader, g := c.leader()
			for _, n := range c {
				require.NoError(t, n.do(func() { n.tuning.syncDelay = time.Hour }))
			}
			settle(t, c, g)
			remove(c.without(leader)[0])
			require.NoError(t, g.WaitDurable(testContext(t), mustSet(t, g, "a", "1")))
			for range 20 {
				index := mustSet(t, g, "a", "2")
				require.NoError(t, g.WaitHeld(testContext(t), index))
				require.GreaterOrEqual(t, g.held.get(), index)
			}
		})
	}
}

func TestHeldSurvivesPowerCutOfOneAndKillOfAll(t *testing.T) {
	c := newCluster(t, 3, steady)
	leader, g := c.leader()
	for _, n := range c {
		require.NoError(t, n.do(func() { n.tuning.syncDelay = time.Hour }))
	}
	settle(t, c, g)
	cut := c.without(leader)[0]
	cut.storeMu.Lock()
	syncedLog := copyDir(t, filepath.Join(cut.config.Dir, logName))
	// The machine never syncs again, so all that it writes from now on is lost.
	cut.syncMu.Lock()
	err := g.WaitHeld(testContext(t), mustSet(t, g, "a", "1"))
	for _, n := range c {
		n.stop(ErrClosed)
	}
	cut.syncMu.Unlock()
	cut.storeMu.Unlock()
	require.NoError(t, err)
	for _, n := range c {
		n.kill()
		n.config.tuning = testTuning()
	}
	require.NoError(t, os.RemoveAll(filepath.Join(cut.config.Dir, logName)))
	require.NoError(t, os.Rename(syncedLog, filepath.Join(cut.config.Dir, logName)))

	for _, n := range c.without(leader) {
		n.start()
	}
	_, g = c.leader()
	require.Equal(t, "1", contents(t, g)["a"])
}

func TestNothingHeldIsLostAcrossFaults(t *testing.T) {
	c := newCluster(t, 3, func(t *tuning) { t.tick = 10 * time.Millisecond })
	random := rand.New(rand.NewPCG(3, 4))
	held := map[string]string{}
	type position struct{ term, index uint64 }
	var replies []position
	for round := range 15 {
		leader, g := c.leader()
		written := make(chan struct{})
		ctx, stopWriting := context.WithCancel(t.Context())
		go func() {
			defer close(written)
			for i := 0; ctx.Err() == nil; i++ {
				key := fmt.Sprint("k", round, "-", i)
				index, err := set(g, key, victimValue(i)[800:])
				if err != nil || g.WaitHeld(ctx, index) != nil {
					return
				}
				held[key] = victimValue(i)[800:]
				replies = append(replies, position{g.Term(), index})
			}
		}()
		time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
		victims := cluster{leader}
		switch round % 5 {
		case 0:
			leader.shut()
		case 1:
			leader.deaf.Store(true)
			<-g.Context().Done()
		case 2:
			victims = c
			fallthrough
		default:
			for _, n := range victims {
				n.kill()
			}
		}
		stopWriting()
		<-written
		for _, n := range victims[1:] {
			n.start()
		}

		found, next := c.without(victims[0]).contents()
		for key, value := range held {
			require.Equal(t, value, found[key], key)
		}
		for _, reply := range replies {
			require.True(t, next.Contains(reply.term, reply.index))
		}
		if victims[0].deaf.Store(false); victims[0].Replica == nil {
			victims[0].start()
		}
	}
	require.NotEmpty(t, held)
	eventually(t, "all stores are alike", func() bool {
		first := c[0].stored()
		return len(first) >= len(held) && maps.Equal(first, c[1].stored()) && maps.Equal(first, c[2].stored())
	})
}

func TestMinorityNeitherConfirmsNorKeepsItsWrites(t *testing.T) {
	c := newCluster(t, 3)
	old, g := c.leader()
	for _, n := range c.without(old) {
		n.kill()
	}
	index, err := set(g, "lost", "1")
	if err == nil {
		err = g.WaitHeld(testContext(t), index)
	}
	require.ErrorIs(t, err, ErrDeposed)
	require.ErrorIs(t, g.Confirm(testContext(t)), ErrDeposed)

	old.kill()
	for _, n := range c.without(old) {
		n.start()
	}
	c.put(sample("k", 5, 5))
	old.start()
	c.awaitStored(sample("k", 5, 5))
}

func TestConfirmNeedsAFreshQuorum(t *testing.T) {
	c := newCluster(t, 3, steady)
	leader, g := c.leader()
	for _, n := range c.without(leader) {
		n.deaf.Store(true)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, g.Confirm(ctx), context.DeadlineExceeded)
	c.without(leader)[0].deaf.Store(false)
	require.NoError(t, g.Confirm(testContext(t)))
}

func TestCloseHandsOver(t *testing.T) {
	c := newCluster(t, 3, steady)
	old, g := c.leader()
	settle(t, c, g)
	for _, n := range c {
		n.ticker.Stop() // so there is no election but the hand-over
	}
	mustSet(t, g, "queued", "1")
	old.shut()
	_, g = c.leader()
	require.Equal(t, "1", contents(t, g)["queued"])
}

// withHungLeader returns a cluster whose leader finishes no more syncs.
func withHungLeader(t *testing.T, size int) (cluster, *node, *Reign) {
	c := newCluster(t, size, steady)
	leader, g := c.leader()
	settle(t, c, g)
	// Only now and only here, or a sync that is merely slow would end a reign.
	require.NoError(t, leader.do(func() { leader.tuning.hungSync = time.Second }))
	leader.syncMu.Lock()
	t.Cleanup(leader.syncMu.Unlock)
	return c, leader, g
}

func TestLeaderWhoseDiskHangsHandsOver(t *testing.T) {
	c, old, g := withHungLeader(t, 3)
	require.NoError(t, g.WaitHeld(testContext(t), mustSet(t, g, "before", "1")))

	_, g = c.without(old).leader()
	require.Equal(t, "1", contents(t, g)["before"])
	require.NoError(t, g.WaitDurable(testContext(t), mustSet(t, g, "after", "1")))
}

func TestLeaderWhoseDiskHangsStaysIfNobodyElseCanLead(t *testing.T) {
	_, leader, g := withHungLeader(t, 2)
	require.NoError(t, g.WaitHeld(testContext(t), mustSet(t, g, "held", "1")))
	eventually(t, "the sync counts as hung", func() (hung bool) {
		require.NoError(t, leader.do(func() { hung = leader.unsynced.waited > leader.tuning.hungSync }))
		return hung
	})
	require.NoError(t, g.Confirm(testContext(t)))
}

func TestFailedHandOverBeginsAnotherReign(t *testing.T) {
	c := newCluster(t, 3, func(t *tuning) { t.tick = 60 * time.Millisecond })
	leader, g := c.leader()
	settle(t, c, g)
	heir := c.without(leader)[0]
	heir.deaf.Store(true)
	id := heir.description().Member
	require.NoError(t, leader.do(func() { leader.raft.TransferLeader(id) }))
	require.ErrorIs(t, g.WaitHeld(testContext(t), mustSet(t, g, "dropped", "1")), ErrDeposed)
	found, _ := c.contents()
	require.NotContains(t, found, "dropped")
}

func TestMemberFarBehindGetsASnapshot(t *testing.T) {
	c := newCluster(t, 3)
	c.put(map[string]string{"k000000": "stale"})
	leader, _ := c.leader()
	behind := c.without(leader)[0]
	behind.shut()
	want := sample("k", 400, 2000)
	c.put(want)
	for _, n := range c.without(behind) {
		eventually(t, "the log is trimmed", func() bool {
			c.put(sample("k", 1, 2000))
			first, err := n.entries.FirstIndex()
			return err == nil && first > 100
		})
	}
	behind.start()
	c.awaitStored(want)
	behind.kill()

	leftover := filepath.Join(behind.config.Dir, storeName(999_999))
	require.NoError(t, os.Mkdir(leftover, 0o700))
	behind.start()
	stores, err := listStores(behind.config.Dir)
	require.NoError(t, err)
	require.Len(t, stores, 1)
	require.NotEqual(t, storeName(1), stores[0])
	maps.Copy(want, sample("later", 3, 3))
	c.put(sample("later", 3, 3))
	c.awaitStored(want)
}
