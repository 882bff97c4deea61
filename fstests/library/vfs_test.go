package library_test

import (
	"context"
	"testing"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

func connectVFS(t *testing.T, c *cluster.Cluster) *vfs.FS {
	log, _ := test.NewNullLogger()
	v := must(vfs.Connect(t.Context(), vfs.Config{Masters: c.MasterAddrs(), Key: c.Key, Log: log}))
	t.Cleanup(func() { require.NoError(t, v.Close(context.Background())) })
	return v
}

// Each write fills a piece, but there are too few of those to start a commit.
func TestASteadyWriterIsCommittedAsItGoes(t *testing.T) {
	t.Parallel()
	c, ctx := cluster.Start(t, cluster.Config{}), t.Context()
	writer, watcher := connectVFS(t, c), connectVFS(t, c)
	f, a, err := writer.Create(ctx, nil, &pb.Create{Dir: writer.Root(), Name: []byte("f")}, posix.Write)
	require.NoError(t, err)
	for count := 0; must(watcher.PeekAttr(ctx, a.Ino)).Size == 0; count++ {
		require.Less(t, count, 8, "nothing is committed")
		must(f.Write(ctx, make([]byte, mib), 0, vfs.WriteOptions{Append: true}))
		time.Sleep(600 * time.Millisecond)
	}
}

// kernel reports the inodes whose attributes are invalidated.
type kernel chan uint64

func (k kernel) InvalidateAttrs(ino uint64) { k <- ino }
func (kernel) Knows(uint64) bool            { return true }

func TestTheKernelHearsOfAnAbandonedChange(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	v, invalidated := connectVFS(t, c), make(kernel, 8)
	v.SetKernel(invalidated)
	c.Masters[0].Freeze()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := v.SetAttr(ended, nil, &pb.SetAttr{Ino: v.Root(), Change: &pb.AttrChange{Mode: new(uint32(0o700))}})
	require.ErrorIs(t, err, context.Canceled)
	require.Positive(t, v.PromiseAttr(new(must(v.GetAttr(t.Context(), v.Root())))))
	c.Masters[0].Thaw()
	select {
	case ino := <-invalidated:
		require.Equal(t, v.Root(), ino)
	case <-soon(t).Done():
		t.Fatal("the kernel keeps the old mode")
	}
}
