// Package browse reads the namespace for operators, in short transactions and
// without leases, so that looking disturbs no client.
package browse

import (
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/history"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
	"strings"
)

// pageSize is the most entries or ranges on a page.
const pageSize = 100

// Browser is the store and the block map of a reign.
type Browser struct {
	Update func(func(kv.Txn) error) (uint64, error)
	Copies func(*pb.BlockRecord) []*pb.Location
}

func (b Browser) read(look func(*namespace.Tx) error) error {
	_, err := b.Update(func(tx kv.Txn) error {
		return look(&namespace.Tx{KV: history.Wrap(tx), Caller: &pb.Caller{Checked: true}})
	})
	return err
}

// Page describes a path, and lists a directory's entries or a file's ranges.
func (b Browser) Page(request *pb.PageRequest) (*pb.Page, error) {
	page := new(pb.Page)
	return page, b.read(func(ns *namespace.Tx) (err error) {
		switch page.Inode, err = resolve(ns, string(request.GetPath())); {
		case err != nil:
			return err
		case posix.IsDir(page.Inode):
			return listEntries(ns, page, request.GetFrom())
		case posix.IsRegular(page.Inode):
			return b.listRanges(ns, page, request.GetFrom())
		}
		return nil
	})
}

func resolve(ns *namespace.Tx, path string) (*pb.Inode, error) {
	if rest, ok := strings.CutPrefix(path+"/", "/"+posix.SnapshotsName+"/"); ok {
		return ns.ResolveFrom(posix.SnapshotsDir(posix.RootIno), rest)
	}
	return ns.Resolve(path)
}

func listEntries(ns *namespace.Tx, page *pb.Page, after uint64) error {
	ns.Entries = nil // those on the way here
	end, err := ns.List(&pb.List{Dir: page.Inode.Ino, After: after})
	entries := ns.Entries[:min(len(ns.Entries), pageSize)]
	if len(entries) > 0 && (!end || len(ns.Entries) > pageSize) {
		page.Next = entries[len(entries)-1].Cookie
	}
	for _, e := range entries {
		if n, err := ns.Peek(e.Ino); err == nil {
			page.Entries = append(page.Entries, &pb.NamedInode{Name: e.Name, Inode: n})
		}
	}
	return err
}

func (b Browser) listRanges(ns *namespace.Tx, page *pb.Page, offset uint64) error {
	extents, _, err := ns.MapExtents(&pb.MapExtents{Ino: page.Inode.Ino, Offset: offset})
	if len(extents) > pageSize {
		extents, page.Next = extents[:pageSize], extents[pageSize].Offset
	}
	for _, e := range extents {
		placed := &pb.PlacedRange{Extent: e}
		if block := ledger.Load(ns.KV, e.Block); block != nil {
			placed.Wanted = block.Replication
			for _, at := range b.Copies(block) {
				placed.Copies = append(placed.Copies, at.Address)
			}
		}
		page.Ranges = append(page.Ranges, placed)
	}
	return err
}
