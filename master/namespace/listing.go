package namespace

import (
	"slices"

	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// A listing gets new keys once it has so many deleted ones for each that is left.
// Removing a name then costs a quarter of a move at most.
const deadKeysPerEntry = 4

// ListingPrefix starts the keys of a directory's entries, in order of cookie.
func ListingPrefix(dir *pb.Inode) []byte { return kv.Listings.Key(dir.Ino, dir.Generation) }

// ListingKey is valid until the directory next changes. The cookie stays valid.
func ListingKey(dir *pb.Inode, cookie uint64) []byte {
	return kv.Listings.Key(dir.Ino, dir.Generation, cookie)
}

// Cookie returns the cookie in a ListingKey.
func Cookie(key []byte) uint64 { return kv.Number(key, 2) }

// unlist takes an entry out of a directory's listing.
func (t *Tx) unlist(dir *pb.Inode, cookie uint64) {
	t.KV.Delete(ListingKey(dir, cookie))
	dir.Children--
	dir.DeadKeys++
	if dir.DeadKeys > toleratedDeadKeys+deadKeysPerEntry*dir.Children && dir.Children <= stepWork {
		t.renewListing(dir)
	}
}

// renewListing does for a directory what renewKeys does for a file.
func (t *Tx) renewListing(dir *pb.Inode) {
	var cookies []uint64
	var entries [][]byte
	if dir.Children > 0 {
		t.KV.Scan(ListingPrefix(dir), nil, func(key, value []byte) bool {
			cookies, entries = append(cookies, Cookie(key)), append(entries, slices.Clone(value))
			return uint64(len(cookies)) < dir.Children
		})
	}
	for _, cookie := range cookies {
		t.KV.Delete(ListingKey(dir, cookie))
	}
	dir.Generation, dir.DeadKeys = dir.Generation+1, 0
	for i, cookie := range cookies {
		t.KV.Set(ListingKey(dir, cookie), entries[i])
	}
}
