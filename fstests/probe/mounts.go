// Package probe is the system calls with which tests look at mounts: from this
// process, as another user, or from a process of their own.
package probe

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
)

// Dir is a directory, as one mount shows it.
type Dir string

// Path joins names to the directory.
func (d Dir) Path(names ...string) string { return filepath.Join(string(d), filepath.Join(names...)) }

// Pair is a cluster with two mounts.
type Pair struct {
	*cluster.Cluster
	A, B *cluster.Mount
	t    *testing.T
}

// StartPair starts a cluster and mounts it twice.
func StartPair(t *testing.T, options ...string) *Pair {
	t.Helper()
	var config cluster.Config
	if Soak {
		config.Timeout = time.Hour
	}
	c := cluster.Start(t, config)
	return &Pair{Cluster: c, A: c.Mount(options...), B: c.Mount(options...), t: t}
}

// NewDir makes an empty directory that every user may write to.
func (p *Pair) NewDir(t require.TestingT) (a, b Dir) {
	dir, err := os.MkdirTemp(p.A.Dir, "")
	require.NoError(t, err)
	require.NoError(t, os.Chmod(dir, 0o777))
	return Dir(dir), Dir(p.B.Path(filepath.Base(dir)))
}

// Check runs a subtest in a directory of its own.
func (p *Pair) Check(name string, check func(t *testing.T, a, b Dir)) {
	p.t.Run(name, func(t *testing.T) {
		a, b := p.NewDir(t)
		check(t, a, b)
	})
}

// Shell runs a bash script with a and b as $A and $B, demands that every command
// in it succeeds, and returns its output.
func Shell(t *testing.T, a, b Dir, script string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", append([]string{"-Eeuo", "pipefail", "-c",
		`trap 'echo "failed: $BASH_COMMAND"' ERR; ` + script, "bash"}, args...)...)
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "A="+string(a), "B="+string(b), "LC_ALL=C")
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}
