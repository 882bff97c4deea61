package cluster

import (
	"cmp"
	"context"
	"math/rand/v2"
	"path/filepath"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/pb"
)

// Credential makes a restricted key and its file. The name must be new; the root
// is by default the top directory.
func (c *Cluster) Credential(credential trust.Credential) (key *trust.Key, file string) {
	c.t.Helper()
	credential.ID, credential.Root = rand.Uint64()|1, cmp.Or(credential.Root, posix.RootIno)
	key, err := c.Key.Issue(credential)
	require.NoError(c.t, err)
	file = filepath.Join(c.Dir, credential.Name+".key")
	require.NoError(c.t, key.Save(file))

	pool := masters.New(c.Key, c.MasterAddrs())
	defer pool.Close()
	ctx, cancel := context.WithTimeout(c.t.Context(), Patience)
	defer cancel()
	require.NoError(c.t, pool.Do(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
		record := &pb.CredentialRecord{Id: credential.ID, Name: credential.Name}
		_, err := pb.NewCredentialsClient(conn).CreateCredential(ctx, &pb.NewCredential{Credential: record})
		return err
	}))
	return key, file
}
