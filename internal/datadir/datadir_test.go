package datadir

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestIdentityLastsAndLockExcludes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "dir")
	dir, err := Open(path, "chunkd")
	require.NoError(t, err)
	_, known := dir.Identity()
	require.False(t, known)
	want := Identity{Cluster: 1<<64 - 1, Node: 2, Disk: 3}
	require.NoError(t, dir.SetIdentity(want))

	_, err = Open(path, "chunkd")
	require.ErrorContains(t, err, "in use")
	require.NoError(t, dir.Close())
	require.NoError(t, dir.Close())

	_, err = Open(path, "master")
	require.ErrorContains(t, err, `belongs to a "chunkd"`)
	dir, err = Open(path, "chunkd")
	require.NoError(t, err)
	defer dir.Close()
	got, known := dir.Identity()
	require.True(t, known)
	require.Equal(t, want, got)
}

func TestRefusesWhatItDoesNotKnow(t *testing.T) {
	for reason, file := range map[string][2]string{
		"not empty": {"photo.jpg", "x"},
		"damaged":   {labelName, "{"},
		"version 2": {labelName, `{"version":2,"kind":"master"}`},
	} {
		path := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(path, file[0]), []byte(file[1]), 0o600))
		_, err := Open(path, "master")
		require.ErrorContains(t, err, reason)
		entries, _ := os.ReadDir(path)
		require.Len(t, entries, 1)
	}
}

func TestUnusedDirectoryIsLeftAsItWas(t *testing.T) {
	path := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(path, "lost+found"), 0o700))
	dir, err := Open(path, "chunkd")
	require.NoError(t, err)
	require.NoError(t, dir.Close())
	require.NoFileExists(t, filepath.Join(path, labelName))
}

func TestContentWithoutIdentityReopens(t *testing.T) {
	path := t.TempDir()
	for range 2 {
		dir, err := Open(path, "master")
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir.Path(), "log"), nil, 0o600))
		require.NoError(t, dir.Close())
	}
}
