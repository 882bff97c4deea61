package client

import (
	"context"

	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/internal/posix"
)

// NoLimit is the limit of a quota that has none.
const NoLimit = vfs.NoLimit

// Quota is what lies below a directory, and how much may.
type Quota struct {
	// Bytes leaves out holes and replication. Files counts directories and links of
	// every kind too. A file with several names counts once.
	Bytes, Files       uint64
	MaxBytes, MaxFiles uint64
}

// Quota returns the quota of a directory, and whether it has one of its own. That
// takes one call however large the tree, but waits while a new quota is counted.
func (c *Client) Quota(ctx context.Context, name string) (quota Quota, ok bool, err error) {
	found, err := c.find(ctx, name, toTarget)
	if err != nil || !found.IsDir() || posix.Frozen(found.Ino) {
		return quota, false, pathError("quota", name, err)
	}
	q, err := c.fs.Quota(ctx, found.Ino)
	return Quota{q.GetBytes(), q.GetFiles(), q.GetMaxBytes(), q.GetMaxFiles()}, q != nil, pathError("quota", name, err)
}
