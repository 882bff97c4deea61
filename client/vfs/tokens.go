package vfs

import (
	"context"

	"github.com/dfs/dfs/proto/pb"
)

// smallDirectory is about what one listing holds.
const smallDirectory = 1024

// hasToken reports whether the client can read the start of a file with few extents.
func (v *FS) hasToken(n *inode) bool {
	extents := n.stored.GetExtents()
	return len(extents) == 0 || v.blocks.MayRead(extents[0].Block, extents[0].BlockOffset)
}

// renewTokens lists a small file's directory again if its token has run out. So have
// those of its neighbours, and one call then renews them all. If that fails, the read
// maps the file.
func (v *FS) renewTokens(ctx context.Context, n *inode) {
	if v.hasToken(n) || n.stored.Size > smallFile {
		return
	}
	caller := &pb.Caller{Checked: true}
	if n.listedIn != 0 {
		_, _, _ = v.list(ctx, caller, n.listedIn, n.cookie-1)
	} else if dir := v.leased(n.stored.Parent); dir != nil && dir.stored.Children <= smallDirectory {
		_, _, _ = v.list(ctx, caller, dir.ino, 0)
	}
}
