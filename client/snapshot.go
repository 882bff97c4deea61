package client

import (
	"context"

	"github.com/dfs/dfs/client/restore"
)

// Restored says what Restore did.
type Restored = restore.Result

// Restore brings a path back to how a snapshot has it, without copying any bytes.
// It deletes nothing: what is in the way moves to the path in the result's Aside.
// After a failure it goes on with the next file, and a second call does what is left.
//
// To read a snapshot, use paths below /.snapshots/NAME.
func (c *Client) Restore(ctx context.Context, snapshot, name string) (Restored, error) {
	return restore.Run(ctx, c.fs, c.caller, snapshot, name)
}
