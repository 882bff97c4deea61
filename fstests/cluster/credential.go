package cluster

import (
	"cmp"
	"math/rand/v2"
	"path/filepath"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/internal/trust"
)

// Credential makes a restricted key and its file. The name must be new; the root
// is by default the top directory.
func (c *Cluster) Credential(credential trust.Credential) (key *trust.Key, file string) {
	c.t.Helper()
	credential.ID, credential.Root = rand.Uint64(), cmp.Or(credential.Root, posix.RootIno)
	key, err := c.Key.Issue(credential)
	require.NoError(c.t, err)
	file = filepath.Join(c.Dir, credential.Name+".key")
	require.NoError(c.t, key.Save(file))
	return key, file
}
