package fsck

import (
	"path"
	"slices"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/history"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

// A check of the root covers what snapshots hold beyond the live tree, once however
// many share it. Only a check of /.snapshots walks their trees, and can name their files.

// visitSnapshots walks the tree of each.
func (c *checker) visitSnapshots(name string, dir uint64) {
	var entries []*pb.Entry
	c.step(func(ns *namespace.Tx) {
		ns.Caller = &pb.Caller{Checked: true}
		_, _ = ns.List(&pb.List{Dir: dir}) // they fit one page
		entries = ns.Entries
	})
	for _, e := range entries {
		if n := c.inode(e.Ino); n != nil {
			c.visit(path.Join(name, string(e.Name)), n)
		}
	}
}

// checkVersions checks that each has its snapshot, and its shadow.
func (c *checker) checkVersions() {
	c.scanAll(kv.Versions.Key(), func(ns *namespace.Tx, stored, value []byte) {
		var found findings
		var v pb.Version
		kv.Decode(ns.KV, stored, value, &v)
		key, id := history.SplitKey(stored)
		found.expect(ns.History.Snapshot(id) != nil, "an old version is kept for snapshot %d, which does not exist", id)
		if v.Shadow != 0 {
			shadow, _ := ns.Peek(v.Shadow)
			found.expect(shadow.GetOrigin() == kv.Number(key, 0), "the extents that snapshot %d keeps of it are missing", id)
		}
		c.note("", kv.Number(key, 0), found)
	}, func() {})
}

// checkShadows checks the bytes that only snapshots use.
func (c *checker) checkShadows() {
	var shadows []*pb.Inode
	for from := kv.Inodes.Key(posix.Shadow(0)); from != nil; shadows = nil {
		if !c.step(func(ns *namespace.Tx) {
			from = scan(ns.KV, kv.Inodes.Key(), from, func(key, value []byte) {
				shadows = append(shadows, new(pb.Inode))
				kv.Decode(ns.KV, key, value, shadows[len(shadows)-1])
			})
		}) {
			return
		}
		for _, n := range shadows {
			c.confirm("", n.Origin, func() findings { return c.checkShadow(n) })
		}
	}
}

func (c *checker) checkShadow(n *pb.Inode) findings {
	found := c.checkFile(n.Ino)
	for i := range found {
		found[i].detail += "; this concerns only snapshots, whose files `dfs fsck /.snapshots` names"
	}
	c.step(func(ns *namespace.Tx) {
		_, gone := ns.Peek(n.Ino)
		found.expect(gone != nil || slices.Contains(ns.History.Shadows(n.Origin), n.Ino), "old extents of it are kept, which no snapshot has")
	})
	return found
}
