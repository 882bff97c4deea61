package replica

import (
	"bytes"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

func TestBackupRestoresToALoneMasterThatCanGrow(t *testing.T) {
	c := newCluster(t, 3, steady)
	want := sample("k", 300, 2000)
	c.put(want)
	leader, g := c.leader()
	require.Equal(t, codes.Unavailable, status.Code(c.without(leader)[0].Backup(t.Context(), io.Discard)))

	var backup bytes.Buffer
	var later uint64
	require.NoError(t, leader.Backup(testContext(t), writerFunc(func(data []byte) (int, error) {
		later = mustSet(t, g, "k000299", "later")
		require.NoError(t, g.waitApplied(testContext(t), later))
		return backup.Write(data)
	})))

	restored := cluster{newNode(t)}
	dir := restored[0].config.Dir
	require.ErrorContains(t, Restore(dir, bytes.NewReader(backup.Bytes()[:backup.Len()-1])), "cut short")
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, files)
	require.NoError(t, Restore(dir, bytes.NewReader(backup.Bytes())))
	require.ErrorContains(t, Restore(dir, &backup), "already holds")

	after := restored[0].start().awaitReign()
	got := contents(t, after)
	for key := range got {
		if key[0] == byte(kv.Restores) {
			want[key] = "\x01"
		}
	}
	require.Len(t, want, 301, "the restore leaves one mark")
	require.Equal(t, want, got)
	require.Equal(t, g.ClusterID(), after.ClusterID())
	require.False(t, after.Contains(g.Term(), later))
	restored = restored.join(restored[0])
	restored.awaitVoters(2)
	restored.awaitStored(want)
}

func TestCloseEndsAStalledSnapshot(t *testing.T) {
	n := newNode(t).start()
	own := n.description()
	route := &pb.RaftRoute{Cluster: own.Cluster, From: 7, FromAddress: newNode(t).config.Address, To: own.Member}
	require.NoError(t, n.call(n.config.Address, func(client pb.RaftClient) error {
		stream, err := client.Install(t.Context())
		require.NoError(t, err)
		require.NoError(t, stream.Send(&pb.RaftSnapshotPart{Route: route, Term: 1}))
		eventually(t, "it is arriving", func() (arriving bool) {
			_ = n.do(func() { arriving = n.peers[route.From] != nil })
			return arriving
		})
		return n.Close()
	}))
}

func TestCloseEndsAStalledBackup(t *testing.T) {
	n := newNode(t).start()
	n.awaitReign()
	err := n.Backup(testContext(t), writerFunc(func(data []byte) (int, error) { return len(data), n.Close() }))
	require.ErrorIs(t, err, ErrClosed)
}
