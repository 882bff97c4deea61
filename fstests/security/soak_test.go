//go:build soak

package security_test

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/pb"
)

func TestBlocksOfASessionAreCapped(t *testing.T) {
	c := cluster.Start(t, cluster.Config{})
	hoarder := newRogue(t, c, grant(t, c, "hoarder"))
	var last *pb.Block
	for range 2048 {
		last = must(hoarder.allocate(packet.ChunkSize))
	}
	_, err := hoarder.allocate(packet.ChunkSize)
	require.ErrorIs(t, err, syscall.EAGAIN)
	must(hoarder.call(&pb.Request{Op: &pb.Request_ReleaseBlock{ReleaseBlock: &pb.ReleaseBlock{Block: last.Id}}}))
	must(hoarder.allocate(packet.ChunkSize))
	hoarder.session.Close()
	c.AwaitStatus("its blocks are gone", func(status *pb.ClusterStatus) bool { return status.Blocks == 0 })
}
