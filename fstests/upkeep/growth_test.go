package upkeep_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
)

// forEach calls work for count numbers, many at a time.
func (s *site) forEach(count int, work func(i int) error) {
	var workers errgroup.Group
	const many = 32
	for first := range many {
		workers.Go(func() (err error) {
			for i := first; i < count && err == nil; i += many {
				err = work(i)
			}
			return err
		})
	}
	require.NoError(s.t, workers.Wait())
}

// storeBytes is the size of the master's store on disk.
func (s *site) storeBytes() int {
	total, _, _ := strings.Cut(s.Shell(`du -sB1 master0/store-* 2>/dev/null || true`), "\t") // Files may vanish meanwhile.
	bytes, err := strconv.Atoi(total)
	require.NoError(s.t, err)
	return bytes
}

func TestRoundsOfCreatingAndDeletingLeaveNothingBehind(t *testing.T) {
	s, files := start(t, cluster.Config{}), sized(100, 50_000)
	s.put(kib, "oldest")
	idleMaster, idleChunkd := s.Masters[0].LiveHeap(), s.Chunkds[0].LiveHeap()
	s.session(func(ctx context.Context, c *client.Client) {
		for round := range 10 {
			name := func(i int) string { return fmt.Sprint(round, "-", i) }
			s.forEach(files, func(i int) error { return c.WriteFile(ctx, name(i), []byte("x"), 0o644) })
			s.forEach(files, func(i int) error { return c.Remove(ctx, name(i)) })
			master, chunkd, store := s.Masters[0].LiveHeap()-idleMaster, s.Chunkds[0].LiveHeap()-idleChunkd, s.storeBytes()
			t.Logf("round %d, in MiB: master's heap %+d, chunkd's heap %+d, store %d", round, master/mib, chunkd/mib, store/mib)
			// These are the caches, memtables and buffers, which do not depend on the rounds.
			require.Less(t, master, 256*mib)
			require.Less(t, chunkd, 32*mib)
			require.Less(t, store, 160*mib)
		}
	})
	require.Equal(t, []string{"oldest"}, probe.Names(t, s.Mount().Dir))
	s.Await("the bytes are gone", func() bool { return s.diskBytes() < 3*16*kib })
	s.awaitHealth()
}

func TestManySyncedOverwritesLeaveOneExtent(t *testing.T) {
	s, size := start(t, cluster.Config{}), sized(mib, 64*mib)
	s.put(size, "db")
	s.session(func(ctx context.Context, c *client.Client) {
		f, err := c.OpenFile(ctx, "db", os.O_RDWR|os.O_SYNC, 0)
		require.NoError(t, err)
		for i, lap := 1, time.Now(); i <= sized(400, 100_000); i++ {
			if i%5000 == 0 {
				t.Logf("5,000 overwrites took %v; %d MiB on the disks", time.Since(lap).Round(time.Millisecond), s.diskBytes()/mib)
				lap = time.Now()
			}
			page, at := noise(4*kib), rand.IntN(size/(4*kib))*4*kib
			copy(s.files["db"][at:], page)
			_, err := f.WriteAt(page, int64(at))
			require.NoError(t, err)
		}
		require.NoError(t, f.Close())
	})
	t.Logf("right afterwards: %d extents, %d MiB on the disks", len(s.locations("db")), s.diskBytes()/mib)
	s.awaitLean(size)
	s.Await("the file is in one piece", func() bool { time.Sleep(200 * time.Millisecond); return len(s.locations("db")) == 1 })
	s.requireFiles()
	s.remove("db")
	s.Await("the disks are empty", func() bool { return len(s.replicas()) == 0 })
}

func TestAMountsMemoryStaysNearItsBudget(t *testing.T) {
	// Outside the budget are up to 64 large requests in flight, and the records of inodes.
	const budget, besides = 16 * mib, 96 * mib
	s := start(t, cluster.Config{})
	m := s.Mount("memory=" + strconv.Itoa(budget))
	idle := m.LiveHeap()
	probe.Put(t, s.Dir+"/data", noise(sized(2*mib, 4*mib)))
	watch := func(what, script string, count int, meanwhile func()) {
		cmd := s.Command("bash", "-euc", `ulimit -n 8192; all() { for p in $(jobs -p); do wait $p; done; }; `+script, m.Dir, strconv.Itoa(count))
		done, peak := make(chan error, 1), 0
		go func() { done <- cmd.Run() }()
		for ; len(done) == 0; time.Sleep(200 * time.Millisecond) {
			meanwhile()
			peak = max(peak, m.LiveHeap()-idle)
		}
		require.NoError(t, <-done, what)
		t.Logf("%s: the heap peaks at %+d MiB", what, peak/mib)
		require.Less(t, peak, budget+besides, what)
	}
	watch("writers on slow chunkds", `for i in $(seq $1); do dd if=data of=$0/w$i bs=1M status=none & done; all`, sized(16, 200), func() {
		s.Chunkds[1].Freeze()
		defer s.Chunkds[1].Thaw()
		time.Sleep(500 * time.Millisecond)
	})
	watch("open files", `for i in $(seq $1); do exec {fd}>$0/o$i; printf %65536s >&$fd; done`, sized(200, 5000), func() {})
	watch("readers", `for i in $(seq $1); do cmp data <(dd if=$0/w$((i % 16 + 1)) iflag=direct bs=128k status=none) & done; all`, sized(20, 500), func() {})
}
