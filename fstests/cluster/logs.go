package cluster

import (
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"
)

// ClearLogs checks the logs for crashes and empties them, so that a long test that
// fails shows what led to it.
func (c *Cluster) ClearLogs() {
	c.t.Helper()
	files, _ := filepath.Glob(c.LogFile("*"))
	for _, file := range files {
		log, err := os.ReadFile(file)
		require.NoError(c.t, err)
		require.False(c.t, crashReport.Match(log), "%s shows a race or a crash", filepath.Base(file))
	}
	for _, file := range files {
		require.NoError(c.t, os.Truncate(file, 0))
	}
}
