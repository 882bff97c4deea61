package browse

import (
	"path"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

// A file knows its directory but not its name, which takes a search. These bound the
// entries that are read in one transaction, and for one call.
const (
	searchStep   = 1024
	searchBudget = 100 * searchStep
)

// Name fills in the paths that it can find.
func (b Browser) Name(files []*pb.OpenFile) {
	n := namer{Browser: b, budget: searchBudget, listings: map[uint64]*listing{}}
	for _, f := range files {
		f.Path = []byte(n.pathOf(f.Ino))
	}
}

type namer struct {
	Browser
	budget   int
	listings map[uint64]*listing
}

// listing is the part of a directory that has been searched.
type listing struct {
	names map[uint64]string
	after uint64
	ended bool
}

func (n *namer) pathOf(ino uint64) string {
	var dir uint64
	var dirPath string
	err := n.read(func(ns *namespace.Tx) error {
		inode, err := ns.Peek(ino)
		if err != nil {
			return err
		}
		if dir = inode.Parent; posix.IsDir(inode) {
			dir = ino
		}
		dirPath, err = ns.Path(dir)
		return err
	})
	if err != nil || dir == ino {
		return dirPath
	}
	if name := n.search(dir, ino); name != "" {
		return path.Join(dirPath, name)
	}
	return ""
}

func (n *namer) search(dir, ino uint64) string {
	l := n.listings[dir]
	if l == nil {
		l = &listing{names: map[uint64]string{}}
		n.listings[dir] = l
	}
	for l.names[ino] == "" && !l.ended && n.budget > 0 {
		seen := 0
		err := n.read(func(ns *namespace.Tx) (err error) {
			seen, err = l.extend(ns, dir)
			return err
		})
		n.budget, l.ended = n.budget-seen, err != nil || seen < searchStep
	}
	return l.names[ino]
}

func (l *listing) extend(ns *namespace.Tx, ino uint64) (seen int, err error) {
	dir, err := ns.Peek(ino)
	if err != nil {
		return 0, err
	}
	ns.KV.Scan(namespace.ListingPrefix(dir), namespace.ListingKey(dir, l.after+1), func(key, value []byte) bool {
		var e pb.Entry
		if kv.Decode(ns.KV, key, value, &e) {
			l.names[e.Ino] = string(e.Name)
		}
		l.after, seen = namespace.Cookie(key), seen+1
		return seen < searchStep
	})
	return seen, nil
}
