package history

import (
	"encoding/binary"
	"math"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// Version is a stored version.
type Version struct {
	*pb.Version
	key []byte
}

// versionsOf is the prefix of a key's versions. No name holds a NUL, so versions
// sort as their keys do.
func versionsOf(key []byte) []byte {
	prefix := append(make([]byte, 0, len(key)+10), byte(kv.Versions))
	return append(append(prefix, key...), 0)
}

func versionKey(key []byte, id uint64) []byte {
	return binary.BigEndian.AppendUint64(versionsOf(key), id)
}

// SplitKey returns the key and the snapshot that a version is stored for.
func SplitKey(stored []byte) (key []byte, id uint64) {
	return stored[1 : len(stored)-9], binary.BigEndian.Uint64(stored[len(stored)-8:])
}

func (t *Txn) versionOf(key, value []byte) *pb.Version {
	if kv.Space(key[0]) != kv.Inodes {
		return &pb.Version{Value: value}
	}
	n := new(pb.Inode)
	kv.Decode(t, key, value, n)
	n.Extents, n.Spilled = nil, n.Allocated > 0
	if n.Trimming { // older snapshots still need the extents beyond its size
		return &pb.Version{Inode: n, Bound: math.MaxInt64}
	}
	return &pb.Version{Inode: n, Bound: n.Size}
}

// addVersion also enters the key in the snapshot's journal, by which a deletion finds it.
func (t *Txn) addVersion(key []byte, id uint64, v *pb.Version) {
	t.Store(&Version{v, versionKey(key, id)})
	head := t.head()
	head.Position++
	t.storeHead(head)
	t.base.Set(kv.Journals.Key(id, head.Position), key)
}

// Store writes a version back.
func (t *Txn) Store(v *Version) {
	t.written += v.SizeVT()
	kv.Store(t.base, v.key, v.Version)
}

// version returns the one stored for exactly that snapshot, or nil.
func (t *Txn) version(key []byte, id uint64) *Version {
	if v := (&Version{new(pb.Version), versionKey(key, id)}); kv.Load(t.base, v.key, v.Version) {
		return v
	}
	return nil
}

// versions visits those of a key from a snapshot on, oldest first.
func (t *Txn) versions(key []byte, from uint64, visit func(id uint64, v *Version) bool) {
	t.base.Scan(versionsOf(key), versionKey(key, from), func(stored, value []byte) bool {
		_, id := SplitKey(stored)
		v := &Version{new(pb.Version), versionKey(key, id)}
		return kv.Decode(t, stored, value, v.Version) && visit(id, v)
	})
}

// holdsBytes is false for a file that had no name, which no snapshot shows.
func (v *Version) holdsBytes() bool { return v.GetInode().GetNlink() > 0 }

// keeperBefore returns the last version of an inode that holds bytes and is older
// than the snapshot, or nil.
func (t *Txn) keeperBefore(key []byte, before uint64) (keeper *Version) {
	t.versions(key, 0, func(id uint64, v *Version) bool {
		if id < before && v.holdsBytes() {
			keeper = v
		}
		return id < before
	})
	return keeper
}

// Keeper returns the version whose shadow takes the bytes that a live file is about
// to lose, or nil if no snapshot needs them. t may be nil.
func (t *Txn) Keeper(ino uint64) *Version {
	if t == nil || !t.predates(ino) {
		return nil
	}
	key := kv.Inodes.Key(ino)
	t.save(key)
	if v := t.version(key, t.newest); v == nil || v.holdsBytes() {
		return v
	}
	return t.keeperBefore(key, t.newest)
}

// Chain lists the versions in which the bytes of a frozen file are looked for,
// oldest first. The live file comes after them.
func (t *Txn) Chain(ino uint64) (chain []*Version) {
	t.versions(kv.Inodes.Key(posix.Live(ino)), t.viewOf(ino).id, func(_ uint64, v *Version) bool {
		if v.holdsBytes() {
			chain = append(chain, v)
		}
		return true
	})
	return chain
}

// Shadows lists those that the versions of a live inode name.
func (t *Txn) Shadows(ino uint64) (shadows []uint64) {
	t.versions(kv.Inodes.Key(ino), 0, func(_ uint64, v *Version) bool {
		if v.Shadow != 0 {
			shadows = append(shadows, v.Shadow)
		}
		return true
	})
	return shadows
}
