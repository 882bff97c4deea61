package semantics_test

import (
	"context"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/proto/pb"
)

// quotaModel sets quotas without limits. They must change no outcome, and must count
// what a walk finds.
type quotaModel struct {
	pair   *probe.Pair
	client *client.Client
}

func newQuotaModel(t *testing.T, pair *probe.Pair) *quotaModel {
	c, err := client.Connect(t.Context(), client.Config{Masters: pair.MasterList(), KeyFile: pair.KeyFile, User: new(client.User)})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close(context.Background())) })
	return &quotaModel{pair, c}
}

func (q *quotaModel) inCluster(path string) string { return strings.TrimPrefix(path, q.pair.A.Dir) }

func (c *call) setQuota() {
	path, remove := pick(c, ".", c.path(), c.path()), c.IntN(4) == 0
	root, _ := filepath.EvalSymlinks(string(c.roots[local]))
	var stat unix.Stat_t
	if direct, _ := filepath.EvalSymlinks(c.roots[local].Path(path)); direct == filepath.Join(root, path) &&
		unix.Stat(direct, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		c.t.Logf("quota on %s: %v", path, !remove)
		c.quotas.pair.SetQuota(&pb.QuotaChange{Path: []byte(c.quotas.inCluster(c.roots[mountA].Path(path))), Clear: remove})
	}
}

// compare waits, since a mount tells the master of a closed file a little later.
func (q *quotaModel) compare(t require.TestingT, root probe.Dir) {
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		require.NoError(t, filepath.WalkDir(string(root), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.IsDir() {
				return err
			}
			quota, ok, err := q.client.Quota(context.Background(), q.inCluster(path))
			if ok {
				assert.Equal(t, q.walk(t, path), [2]uint64{quota.Bytes, quota.Files}, path)
			}
			return err
		}))
	}, cluster.Patience, 20*time.Millisecond)
}

// walk returns the bytes and files below a directory.
func (q *quotaModel) walk(t require.TestingT, dir string) (usage [2]uint64) {
	seen := map[uint64]bool{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		require.NoError(t, err)
		info, err := q.client.Lstat(context.Background(), q.inCluster(path))
		require.NoError(t, err)
		if attr := info.Sys().(*client.Attr); path != dir && !seen[attr.Ino] {
			seen[attr.Ino], usage = true, [2]uint64{usage[0] + attr.Allocated, usage[1] + 1}
		}
		return nil
	}))
	return usage
}
