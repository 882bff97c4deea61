// Package fstests_test tests dfs as its users meet it: real processes and real mounts.
package fstests_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m) }

const mib = 1 << 20

// noise returns the same incompressible bytes for the same seed.
func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// sampleAt picks bytes that lie within one chunk of a file written from its start.
func sampleAt(data []byte, offset int) []byte { return data[offset&^511:][:64] }

func putFile(t *testing.T, path string, data []byte) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, data, 0o644))
}

func requireFile(t *testing.T, path string, want []byte) {
	t.Helper()
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, len(want), len(got), "size of %s", path)
	if !bytes.Equal(want, got) {
		at := 0
		for want[at] == got[at] {
			at++
		}
		t.Fatalf("%s differs at byte %d", path, at)
	}
}
