package tree

import (
	"context"
	"iter"

	"github.com/dfs/dfs/client"
)

// Above yields a path and the inode number of dir and of each directory above it, however
// dir was reached. It ends at the root, or at one that cannot be seen.
func Above(ctx context.Context, c *client.Client, dir string) iter.Seq2[string, uint64] {
	return func(yield func(string, uint64) bool) {
		for below := uint64(0); ; dir = Join(dir, "..") {
			found, err := c.Stat(ctx, dir)
			if err != nil {
				return
			}
			ino := found.Sys().(*client.Attr).Ino
			if ino == below || !yield(dir, ino) {
				return
			}
			below = ino
		}
	}
}
