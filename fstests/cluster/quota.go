package cluster

import (
	"context"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/proto/pb"
)

// SetQuota changes a quota, and does not wait for its count.
func (c *Cluster) SetQuota(change *pb.QuotaChange) {
	c.t.Helper()
	pool := masters.New(c.Key, c.MasterAddrs())
	defer pool.Close()
	ctx, cancel := context.WithTimeout(c.t.Context(), Patience)
	defer cancel()
	require.NoError(c.t, pool.Do(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := pb.NewQuotasClient(conn).SetQuota(ctx, change)
		return err
	}))
}
