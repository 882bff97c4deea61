package bench

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// runSmall runs in a temporary directory, and demands that nothing is left there.
func runSmall(ctx context.Context, t *testing.T, change func(*Config)) (names []string, err error) {
	t.Helper()
	dir := t.TempDir()
	config := Config{First: OS(dir), Size: 2 * mib, Files: 6, Shape: "source", Jobs: 2, Time: time.Millisecond}
	change(&config)
	err = Run(ctx, config, func(r Result) {
		require.Positive(t, r.Rate, r.Workload)
		names = append(names, r.Workload)
	})
	left, listErr := os.ReadDir(dir)
	require.NoError(t, listErr)
	require.Empty(t, left)
	return names, err
}

func TestAllWorkloadsRun(t *testing.T) {
	names, err := runSmall(t.Context(), t, func(c *Config) { c.Second = c.First })
	require.NoError(t, err)
	require.Equal(t, Workloads(), names)
}

func TestOnlyRunsWhatItDependsOn(t *testing.T) {
	for _, shape := range Shapes() {
		only := []string{"read-rewritten", "stat-tree", "read-tree"}
		names, err := runSmall(t.Context(), t, func(c *Config) { c.Only, c.Shape = only, shape })
		require.NoError(t, err, shape)
		require.Equal(t, only, names)
	}
}

// rotten spoils the last byte of every read.
type rotten struct{ Folder }

type rottenFile struct{ File }

func (r rotten) OpenFile(name string, flag int) (File, error) {
	f, err := r.Folder.OpenFile(name, flag)
	return rottenFile{f}, err
}

func (f rottenFile) Read(p []byte) (int, error) {
	n, err := f.File.Read(p)
	p[max(n-1, 0)]++
	return n, err
}

func (f rottenFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	p[max(n-1, 0)]++
	return n, err
}

func TestWrongBytesAreCaught(t *testing.T) {
	readers := []string{"read-big", "rand-read", "read-rewritten", "read-tree"}
	names, err := runSmall(t.Context(), t, func(c *Config) { c.Only, c.Second = append(readers, "rm-tree"), rotten{c.First} })
	require.Error(t, err)
	for _, name := range readers {
		require.Regexp(t, name+": .* has wrong bytes", err.Error())
	}
	require.Equal(t, []string{"rm-tree"}, names)
}

func TestInterruptionCleansUp(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := runSmall(ctx, t, func(c *Config) { c.Only, c.Time = []string{"create-empty"}, time.Hour })
	require.ErrorContains(t, err, "interrupted")
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, change := range map[string]func(*Config){
		`"nap"`:           func(c *Config) { c.Only = []string{"nap"} },
		`"round"`:         func(c *Config) { c.Shape = "round" },
		"number of jobs":  func(c *Config) { c.Jobs = 0 },
		"size":            func(c *Config) { c.Size = mib },
		"number of files": func(c *Config) { c.Files = -1 },
		"needs a second":  func(c *Config) { c.Only = []string{"handoff"} },
		"does not show":   func(c *Config) { c.Second = OS(t.TempDir()) },
	} {
		_, err := runSmall(t.Context(), t, change)
		require.ErrorContains(t, err, want)
	}
}
