package chaos_test

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
)

var (
	faultCount = flag.Int("faults", map[bool]int{false: 20, true: 1000}[probe.Soak], "how many faults to inflict")
	perRound   = flag.Int("round", map[bool]int{false: 10, true: 25}[probe.Soak], "how many faults lie between two checks")
	seed       = flag.Uint64("seed", 1, "decides the faults and the work; 0 draws one")
	kindFilter = flag.String("kinds", "", "a regular expression for the kinds of fault to draw from")
	endFilter  = flag.String("endings", "", "a regular expression for the ways to end a round")
)

// run is a series of rounds on one cluster. In each, the clients work in a new
// directory while faults strike, and then all is healed and checked.
type run struct {
	*site
	seed uint64
	// archive has the digests of earlier rounds' directories, which later faults must not harm.
	archive map[int]digests
}

// digests are of a round's directory, now and in its snapshot.
type digests [2][sha256.Size]byte

func TestFaults(t *testing.T) {
	t.Parallel()
	r := &run{seed: *seed, archive: map[int]digests{}}
	for r.seed == 0 {
		r.seed = rand.Uint64()
	}
	t.Logf("seed %d", r.seed)
	allowed := slices.DeleteFunc(slices.Clone(kinds), func(k kind) bool { return !matches(t, *kindFilter, k.name) })
	ends := slices.DeleteFunc(slices.Clone(endings), func(e ending) bool { return !matches(t, *endFilter, e.name) })
	require.True(t, slices.ContainsFunc(allowed, func(k kind) bool { return k.target != frail }), "-kinds leaves too little to draw from")
	require.NotEmpty(t, ends, "-endings matches nothing")
	require.Positive(t, *perRound, "-round")

	r.site = newSite(t, true, 5*time.Minute+time.Duration(*faultCount)*10*time.Second)
	for round, left := 0, *faultCount; left > 0; round, left = round+1, left-*perRound {
		st := newStorm(r.site, rand.New(rand.NewPCG(r.seed, uint64(round))), allowed)
		r.play(round, st, min(left, *perRound), ends[round%len(ends)])
	}
}

func matches(t *testing.T, pattern, name string) bool {
	found, err := regexp.MatchString(pattern, name)
	require.NoError(t, err)
	return found
}

func roundDir(round int) string { return fmt.Sprint("round", round) }

// play inflicts so many faults, of which the ending is the last. Among them an operator
// sets a quota, takes a snapshot and drains a chunkd.
func (r *run) play(round int, st *storm, faults int, e ending) {
	t, dir, began := r.t, roundDir(round), time.Now()
	defer func() {
		if t.Failed() {
			t.Fatalf("round %d of seed %d failed:\n%s", round, r.seed, strings.Join(st.journal, "\n"))
		}
	}()
	r.ClearLogs()
	startWork(t, r.work, r.Mounts[:clients], dir, st.random.Uint64())
	due := make([][]func(dir string), faults)
	for _, task := range []func(string){st.setQuota, st.takeSnapshot, st.drain} {
		i := st.random.IntN(faults)
		due[i] = append(due[i], task)
	}
	for i, tasks := range due {
		for _, task := range tasks {
			task(dir)
		}
		if i < faults-1 {
			st.strike()
		}
	}
	st.finish(e)
	stormed := time.Now()
	r.awaitHealth()
	st.awaitWork()
	progress := stopWork(r.Cluster, r.work)
	assert.Empty(t, progress.Wrong, "wrong results")
	fenced := 0
	for i, failures := range progress.Fenced {
		if fenced += len(failures); !st.killed[r.clients[i]] && !r.lapsed(r.Mounts[i]) {
			assert.Empty(t, failures, "EIO on a client that never lapsed")
		}
	}
	r.succeed("node", "resume", st.drained.Addr)
	r.awaitCleanFsck()

	r.office.Run(t, r.auditor.Start)
	assert.NoError(t, r.work.Verify(r.auditor.Path(dir)), "on a new mount")
	assert.NoError(t, r.work.Verify(r.Mounts[round%clients].Path(dir)), "on a mount that worked")
	assert.NoError(t, r.work.VerifySnapshot(r.auditor.Path(".snapshots", dir, dir)), "in the snapshot")
	r.checkQuota(dir)
	if !t.Failed() {
		r.keepArchive(round)
	}
	r.auditor.Unmount()
	t.Logf("round %d: %d faults up to a %s in %.0f s, healed and checked in %.0f s; %d steps, %d fenced",
		round, faults, e.name, stormed.Sub(began).Seconds(), time.Since(stormed).Seconds(), progress.Total(), fenced)
}

// lapsed reports whether a master has missed the mount for a lease term in this round.
func (r *run) lapsed(m *cluster.Mount) bool {
	lapse := regexp.MustCompile(`fell silent.*` + regexp.QuoteMeta(m.Dir))
	return slices.ContainsFunc(r.Masters, func(p *cluster.Process) bool { return lapse.MatchString(p.Log()) })
}

func (s *site) awaitCleanFsck() {
	result := s.dfs("fsck", "--deep")
	for deadline := time.Now().Add(cluster.Patience); result.Code != 0 && time.Now().Before(deadline); {
		time.Sleep(250 * time.Millisecond)
		result = s.dfs("fsck", "--deep")
	}
	assert.Zero(s.t, result.Code, "fsck is not clean:\n%s%s", result.Stdout, result.Stderr)
}

// keepArchive checks the earlier rounds, and adds this one. It deletes most after a
// while, so that faults also strike deletion and compaction.
func (r *run) keepArchive(round int) {
	const recent, keptForGood = 2, 16
	for old, want := range r.archive {
		require.Equal(r.t, want, r.digests(old), "broken promise: the files or the snapshot of round %d have changed", old)
		if old <= round-recent && old%keptForGood != 1 {
			require.NoError(r.t, os.RemoveAll(r.auditor.Path(roundDir(old))))
			r.succeed("snapshot", "delete", roundDir(old))
			delete(r.archive, old)
		}
	}
	r.archive[round] = r.digests(round)
}

func (r *run) digests(round int) digests {
	dir := roundDir(round)
	return digests{digest(r.t, r.auditor.Path(dir)), digest(r.t, r.auditor.Path(".snapshots", dir, dir))}
}

// digest syncs a tree, and sums up its names and bytes.
func digest(t testing.TB, dir string) [sha256.Size]byte {
	sum := sha256.New()
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if fmt.Fprintln(sum, name); err != nil || !entry.Type().IsRegular() {
			return err
		}
		f, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		defer f.Close()
		if _, err := io.Copy(sum, f); err != nil {
			return err
		}
		return f.Sync()
	}))
	return [sha256.Size]byte(sum.Sum(nil))
}
