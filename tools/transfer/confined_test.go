package transfer

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
)

// A directory may turn into a link while the copy runs, and names come from the master.
func TestConfinedNeverLeaves(t *testing.T) {
	outside := t.TempDir()
	top := filepath.Join(outside, "top")
	require.NoError(t, os.Mkdir(top, 0o755))
	require.NoError(t, os.Symlink("..", filepath.Join(top, "up")))
	require.NoError(t, os.Symlink(outside, filepath.Join(top, "absolute")))
	to := &confined{top: top}
	defer to.close()
	dir := &info{Attr: client.Attr{Mode: syscall.S_IFDIR | 0o755}}
	require.NoError(t, to.make(top+"/inside", dir))
	for _, name := range []string{"/up/x", "/absolute/x", "/../x", "/inside/../../x", "/.."} {
		require.Error(t, to.make(top+name, dir), name)
		_, err := to.stage(top+name, 0o644, client.Layout{})
		require.Error(t, err, name)
	}
	entries, err := os.ReadDir(outside)
	require.NoError(t, err)
	require.Len(t, entries, 1)
}

func TestStagingUnderAHiddenName(t *testing.T) {
	top := t.TempDir()
	name := filepath.Join(top, "file")
	for _, text := range []string{"first", "second", "discarded"} {
		dir, err := os.Open(top)
		require.NoError(t, err)
		s := &localStaged{dir: dir}
		require.NoError(t, s.createHidden(0o644))
		_, err = s.WriteString(text)
		require.NoError(t, err)
		if text != "discarded" {
			require.NoError(t, s.Publish(name))
		}
		require.NoError(t, s.Close())
	}
	left, err := filepath.Glob(top + "/*")
	require.NoError(t, err)
	require.Equal(t, []string{name}, left)
	text, err := os.ReadFile(name)
	require.NoError(t, err)
	require.Equal(t, "second", string(text))
}
