package upkeep_test

import (
	"context"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
)

func TestABackupFindsTheBytesThatOnlyASnapshotKept(t *testing.T) {
	s := start(t, cluster.Config{})
	var saved map[string][]byte
	var old []string
	s.session(func(ctx context.Context, c *client.Client) { // Nothing moves while its block is open.
		for _, name := range []string{"deleted", "changed", "earlier", "filler"} {
			s.files[name] = noise(40 * kib)
			require.NoError(t, c.WriteFile(ctx, name, s.files[name], 0o644))
		}
		require.NoError(t, c.WriteFile(ctx, "filler", noise(400*kib), 0o644))
		s.remove("filler")
		s.snapshot("s")
		s.remove("earlier")
		s.succeed("backup", "meta")
		saved, old = maps.Clone(s.files), s.replicas()
		require.NoError(t, c.Truncate(ctx, "changed", 1000))
		require.NoError(t, c.Remove(ctx, "deleted"))
	})
	s.awaitDeleted(old)
	s.restore("meta")
	s.files = saved
	s.awaitHealth()
}
