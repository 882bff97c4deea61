package browse

import (
	"slices"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

// An inode knows its directory but not its name, which takes a search. searchBudget
// bounds the entries that one call reads.
const searchBudget = 50_000

// Name fills in the paths that it can find.
func (b Browser) Name(files []*pb.OpenFile) {
	n := namer{
		Browser: b, budget: searchBudget,
		paths: map[uint64][]byte{posix.RootIno: []byte("/")}, listings: map[uint64]*listing{},
	}
	for _, f := range files {
		f.Path = n.pathOf(f.Ino)
	}
}

type namer struct {
	Browser
	budget int
	// paths has nil for an inode whose name was not found.
	paths    map[uint64][]byte
	listings map[uint64]*listing
}

// listing is the part of a directory that has been searched.
type listing struct {
	names map[uint64][]byte
	after uint64
	ended bool
}

func (n *namer) pathOf(ino uint64) []byte {
	if path, known := n.paths[ino]; known {
		return path
	}
	n.paths[ino] = nil // Renames between the steps could make a loop.
	var inode *pb.Inode
	err := n.read(func(ns *namespace.Tx) (err error) {
		inode, err = ns.Peek(ino)
		return err
	})
	if err == nil && inode.Nlink > 0 {
		n.paths[ino] = join(n.pathOf(inode.Parent), n.search(inode.Parent, ino))
	}
	return n.paths[ino]
}

func (n *namer) search(dir, ino uint64) []byte {
	l := n.listings[dir]
	if l == nil {
		l = &listing{names: map[uint64][]byte{}}
		n.listings[dir] = l
	}
	for l.names[ino] == nil && !l.ended && n.budget > 0 {
		err := n.read(func(ns *namespace.Tx) (err error) {
			l.ended, err = ns.List(&pb.List{Dir: dir, After: l.after})
			for _, e := range ns.Entries {
				l.names[e.Ino], l.after = e.Name, e.Cookie
			}
			n.budget -= len(ns.Entries) + 1
			return err
		})
		l.ended = l.ended || err != nil
	}
	return l.names[ino]
}

func join(dir, name []byte) []byte {
	switch {
	case dir == nil || name == nil:
		return nil
	case len(dir) == 1:
		return slices.Concat(dir, name)
	}
	return slices.Concat(dir, []byte("/"), name)
}
