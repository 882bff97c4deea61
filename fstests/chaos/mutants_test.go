//go:build soak

package chaos_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
)

// mutant is dfs with one safeguard taken out of its source.
type mutant struct {
	file, text, replacement string
	// kinds and endings choose the faults that the safeguard is for.
	kinds, endings string
	// complaint is a regular expression for what the fault run must then say.
	complaint string
}

var mutants = map[string]mutant{
	"chunkds do not sync": {
		"chunkd/store/file.go", "return sync(f.file)", "_ = sync; return nil",
		"freeze chunkd", "power cut", `broken promise: .*(input/output error|was synced)`,
	},
	"fsync does not wait for the log": {
		"master/replica/sync.go", "!r.check(r.wal.Sync())", "false",
		"freeze chunkd", "power cut", `broken promise|master\d ended by itself`,
	},
	"lapsed clients are not fenced": {
		"client/vfs/lease.go", "if lostLease || lostLocks ||", "if lostLease && false ||",
		"freeze mount", "kill", `counter.*: found version`,
	},
	"resent calls run again": {
		"master/session/outcome.go", "if !e.request.Resent ||", "if true ||",
		"one-way cut at client|kill leader", "kill", `file exists|no such file|linearizable|log: broken promise`,
	},
}

// TestTheFaultRunCatches runs TestFaults on each mutant, and demands that it fails.
func TestTheFaultRunCatches(t *testing.T) {
	probe.NeedRoot(t)
	for name, m := range mutants {
		t.Run(name, func(t *testing.T) {
			// It ends at the first finding. A client is seldom frozen for long with the lock in hand.
			cmd := exec.Command("/proc/self/exe", "-test.run=^TestFaults$", "-faults=1500", "-round=10", "-kinds="+m.kinds, "-endings="+m.endings)
			cmd.Env = append(os.Environ(), "GOFLAGS="+os.Getenv("GOFLAGS")+" -overlay="+m.overlay(t))
			cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
			output, err := cmd.CombinedOutput()
			require.Error(t, err, "the run passed")
			complaint := regexp.MustCompile(`.*(` + m.complaint + `).*`).Find(output)
			require.NotNil(t, complaint, "the run failed for another reason:\n%s", output)
			t.Logf("%.300s", bytes.TrimSpace(complaint))
		})
	}
}

// overlay returns a file that makes the go command build the mutant.
func (m mutant) overlay(t *testing.T) string {
	original, dir := filepath.Join(cluster.SourceDir(t), m.file), t.TempDir()
	source := string(probe.Get(t, original))
	require.Equal(t, 1, strings.Count(source, m.text), "%s must have %q once", m.file, m.text)
	changed, overlay := filepath.Join(dir, "changed.go"), filepath.Join(dir, "overlay.json")
	probe.Put(t, changed, strings.Replace(source, m.text, m.replacement, 1))
	text, err := json.Marshal(map[string]any{"Replace": map[string]string{original: changed}})
	require.NoError(t, err)
	probe.Put(t, overlay, text)
	return overlay
}
