// Package browse reads the namespace for operators, in short transactions and
// without leases, so that looking disturbs no client.
package browse

import (
	"bytes"
	"syscall"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

const (
	// PageSize is the most entries or ranges on a page.
	PageSize = 100
	// maxDepth bounds the names in a path.
	maxDepth = 2048
)

// Browser is the store and the block map of a reign.
type Browser struct {
	Update func(func(kv.Txn) error) (uint64, error)
	Copies func(*pb.BlockRecord) []*pb.Location
}

func (b Browser) read(look func(*namespace.Tx) error) error {
	_, err := b.Update(func(tx kv.Txn) error { return look(&namespace.Tx{KV: tx, Caller: &pb.Caller{Checked: true}}) })
	return err
}

// Page describes a path, and lists a directory's entries or a file's ranges.
func (b Browser) Page(request *pb.BrowseRequest) (*pb.Page, error) {
	ino, err := b.resolve(request.GetPath())
	if err != nil {
		return nil, err
	}
	page := new(pb.Page)
	return page, b.read(func(ns *namespace.Tx) (err error) {
		switch page.Inode, err = ns.Inode(ino); {
		case err != nil:
			return syscall.ENOENT
		case posix.IsDir(page.Inode):
			return listEntries(ns, page, request.GetFrom())
		case posix.IsRegular(page.Inode):
			return b.listRanges(ns, page, request.GetFrom())
		}
		return nil
	})
}

func (b Browser) resolve(path []byte) (ino uint64, err error) {
	names := bytes.FieldsFunc(path, func(r rune) bool { return r == '/' })
	if len(names) > maxDepth {
		return 0, syscall.ENAMETOOLONG
	}
	ino = posix.RootIno
	for _, name := range names {
		err = b.read(func(ns *namespace.Tx) (err error) {
			if ino, err = ns.Lookup(&pb.Lookup{Dir: ino, Name: name}); err == nil && ino == 0 {
				return syscall.ENOENT
			}
			return err
		})
		if err != nil {
			break
		}
	}
	return ino, err
}

func listEntries(ns *namespace.Tx, page *pb.Page, after uint64) error {
	end, err := ns.List(&pb.List{Dir: page.Inode.Ino, After: after})
	entries := ns.Entries[:min(len(ns.Entries), PageSize)]
	if len(entries) > 0 && (!end || len(ns.Entries) > PageSize) {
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
	if len(extents) > PageSize {
		extents, page.Next = extents[:PageSize], extents[PageSize].Offset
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
