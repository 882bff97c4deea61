// Package library_test tests the Go library against real daemons.
package library_test

import (
	"cmp"
	"context"
	"math/rand/v2"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
)

func TestMain(m *testing.M) { cluster.Main(m) }

const mib = 1 << 20

var root = &client.User{}

func connect(t testing.TB, c *cluster.Cluster, config client.Config) *client.Client {
	t.Helper()
	config.Masters, config.KeyFile = cmp.Or(config.Masters, c.MasterList()), c.KeyFile
	config.Log, _ = test.NewNullLogger()
	if config.User == nil {
		config.User = root
	}
	cl, err := client.Connect(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), cluster.Patience)
		defer cancel()
		require.NoError(t, cl.Close(ctx))
	})
	return cl
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func requireContents(t *testing.T, cl *client.Client, name string, want []byte) {
	t.Helper()
	got, err := cl.ReadFile(t.Context(), name)
	require.NoError(t, err)
	require.Equal(t, len(want), len(got), "size of %s", name)
	require.True(t, string(want) == string(got), "contents of %s", name)
}
