package chaos_test

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
)

// errand is a dfs command that the operator runs in the middle of a storm.
type errand struct {
	done   chan error
	output bytes.Buffer
	// then runs once it has succeeded.
	then func()
}

func (st *storm) startErrand(then func(), args ...string) {
	st.note("dfs %v", args)
	e := &errand{done: make(chan error, 1), then: then}
	cmd := st.Command(cluster.Binary(st.t), append(args, "--timeout", "5m")...)
	cmd.Stdout, cmd.Stderr = &e.output, &e.output
	st.office.Run(st.t, func() { require.NoError(st.t, cmd.Start()) })
	go func() { e.done <- cmd.Wait() }()
	st.errands = append(st.errands, e)
}

// ended does not wait.
func (st *storm) ended(e *errand) bool {
	select {
	case err := <-e.done:
		if assert.NoError(st.t, err, "%s", &e.output) {
			e.then()
		}
		return true
	default:
		return false
	}
}

// takeSnapshot must catch all that was closed before it, and nothing begun after it.
func (st *storm) takeSnapshot(name string) {
	st.work.BeginSnapshot()
	st.startErrand(st.work.EndSnapshot, "snapshot", "create", name)
}

// setQuota has the master count a directory that is changing. The limit is never reached.
func (st *storm) setQuota(dir string) {
	st.startErrand(func() {}, "quota", "set", "/"+dir, "--bytes", "1T")
}

// drain sets blocks moving, until the round is over.
func (st *storm) drain(string) {
	st.drained = st.Chunkds[st.random.IntN(servers)]
	st.startErrand(func() {}, "node", "drain", st.drained.Addr)
}

func (s *site) succeed(args ...string) string {
	result := s.dfs(args...)
	require.Zero(s.t, result.Code, "dfs %v: %s", args, result.Stderr)
	return result.Stdout
}

// checkQuota demands that the quota is there and counts every name. It may also count
// open files without one; fsck checks the exact sums.
func (s *site) checkQuota(dir string) {
	var quota struct{ Files int }
	require.NoError(s.t, json.Unmarshal([]byte(s.succeed("quota", "get", "/"+dir, "--json")), &quota))
	files := -1 // The directory itself does not count.
	require.NoError(s.t, fs.WalkDir(os.DirFS(s.auditor.Path(dir)), ".", func(_ string, _ fs.DirEntry, err error) error {
		files++
		return err
	}))
	assert.GreaterOrEqual(s.t, quota.Files, files, "files in the quota of %s", dir)
}
