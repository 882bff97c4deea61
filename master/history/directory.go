package history

import (
	"maps"
	"slices"
	"strings"
	"syscall"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// snapshotsDir is the records of a directory that is not stored. Its entries are
// one live directory, as each snapshot has it.
type snapshotsDir struct {
	ino     uint64
	records map[string][]byte
}

func (t *Txn) snapshotsDir(ino uint64) *snapshotsDir {
	if t.listed != nil && t.listed.ino == ino {
		return t.listed
	}
	d := &snapshotsDir{ino, map[string][]byte{}}
	put := func(key []byte, record kv.Record) { d.records[string(key)] = kv.Encode(t, key, record) }
	top, changed := posix.Live(ino), t.head().Changed
	dir := &pb.Inode{
		Ino: ino, Parent: top, Mode: syscall.S_IFDIR | 0o555, Nlink: 2, Atime: changed, Mtime: changed, Ctime: changed,
		Replication: posix.DefaultReplication, BlockSize: posix.DefaultBlockSize,
	}
	for _, s := range t.Snapshots() {
		if s.State != pb.Snapshot_READY || (view{Txn: t, id: s.Id}).inode(top).GetMode()&syscall.S_IFMT != syscall.S_IFDIR {
			continue
		}
		child := posix.Tagged(s.Tag, top)
		put(append(kv.Names.Key(ino), s.Name...), &pb.Entry{Ino: child, Type: syscall.S_IFDIR, Cookie: s.Id})
		put(kv.Listings.Key(ino, dir.Generation, s.Id), &pb.Entry{Ino: child, Type: syscall.S_IFDIR, Name: []byte(s.Name)})
		dir.Nlink, dir.Children, dir.LastCookie = dir.Nlink+1, dir.Children+1, s.Id
	}
	put(kv.Inodes.Key(ino), dir)
	t.listed = d
	return d
}

func (d *snapshotsDir) get(key []byte) []byte { return d.records[string(key)] }

func (d *snapshotsDir) scan(prefix, from []byte, visit func(key, value []byte) bool) {
	for _, key := range slices.Sorted(maps.Keys(d.records)) {
		if strings.HasPrefix(key, string(prefix)) && key >= string(from) && !visit([]byte(key), d.records[key]) {
			return
		}
	}
}
