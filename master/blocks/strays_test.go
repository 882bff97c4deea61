package blocks

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/proto/pb"
)

func TestAPurgeWaitsUntilItIsKnownWhatFilesNeed(t *testing.T) {
	simulate(t, "aa", func(c *cluster) {
		const stray = 1<<40 + 1
		holder, late := c.nodes[0], c.nodes[1]
		holder.put(stray, replica{length: size, synced: size, closed: true})
		c.elect()
		holder.connect()
		c.pass(time.Second)
		require.ErrorContains(c.t, holder.change(pb.NodeChange_PURGE, false), "a chunkd has yet to report")

		late.connect()
		c.pass(time.Second)
		require.ErrorContains(c.t, holder.change(pb.NodeChange_PURGE, false), "yet to be searched")
		var meanwhile error
		require.NoError(c.t, c.m.VisitStrays(c.t.Context(), func(Stray) error {
			meanwhile = holder.change(pb.NodeChange_PURGE, false)
			return nil
		}))
		require.ErrorContains(c.t, meanwhile, "yet to be searched")
		require.True(c.t, holder.has(stray))

		require.NoError(c.t, holder.change(pb.NodeChange_PURGE, false))
		c.pass(time.Minute)
		require.False(c.t, holder.has(stray))
	})
}
