package namespace

import (
	"encoding/binary"
	"iter"
	"slices"
	"strings"
	"syscall"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// Every inode records the directory of each of its names, so the subtrees that it
// is in can be found by walking up. Moving a directory changes only its own record.

const (
	// inlineParents is how many parents an inode holds itself, besides the first.
	inlineParents = 7
	// MaxDepth bounds a walk towards the root. No path of 4,096 bytes is deeper.
	MaxDepth = 2048
)

// enter records that n has gained a name in dir.
func (t *Tx) enter(n, dir *pb.Inode, name []byte) {
	if posix.IsDir(n) {
		n.Name = name
	}
	switch {
	case n.Parent == 0:
		n.Parent = dir.Ino
	case len(n.OtherParents) < inlineParents:
		n.OtherParents = append(n.OtherParents, dir.Ino)
	default:
		t.countSpilled(n, dir.Ino, 1)
	}
}

// leave records that n has lost a name in dir. It remembers where its last one was.
func (t *Tx) leave(n, dir *pb.Inode) {
	switch i := slices.Index(n.OtherParents, dir.Ino); {
	case i >= 0:
		n.OtherParents = slices.Delete(n.OtherParents, i, i+1)
	case n.Parent != dir.Ino:
		t.countSpilled(n, dir.Ino, -1)
	case len(n.OtherParents) > 0:
		n.Parent, n.OtherParents = n.OtherParents[0], n.OtherParents[1:]
	default:
		n.Parent = 0
	}
	if n.Nlink == 0 {
		n.Parent = dir.Ino
	}
}

func (t *Tx) countSpilled(n *pb.Inode, dir uint64, delta int) {
	key := kv.Parents.Key(n.Ino, dir)
	n.SpilledParents += uint32(delta)
	if count := t.number(key) + uint64(delta); count > 0 {
		t.setNumber(key, count)
	} else {
		t.KV.Delete(key)
	}
}

// number reads a counter, which is zero if it is missing.
func (t *Tx) number(key []byte) uint64 {
	number, _ := binary.Uvarint(t.KV.Get(key))
	return number
}

func (t *Tx) setNumber(key []byte, number uint64) { t.KV.Set(key, binary.AppendUvarint(nil, number)) }

// Parents visits the directories that have names of n, with the number of names,
// or the one that had its last name. A directory may come more than once. The
// loop's body must not write or scan.
func (t *Tx) Parents(n *pb.Inode) iter.Seq2[uint64, uint64] {
	return func(yield func(dir, names uint64) bool) {
		if n.Parent != 0 && !yield(n.Parent, 1) {
			return
		}
		for _, dir := range n.OtherParents {
			if !yield(posix.Beside(n.Ino, dir), 1) {
				return
			}
		}
		if n.SpilledParents > 0 {
			t.KV.Scan(kv.Parents.Key(n.Ino), nil, func(key, value []byte) bool {
				names, _ := binary.Uvarint(value)
				return yield(posix.Beside(n.Ino, kv.Number(key, 1)), names)
			})
		}
	}
}

// HasParent reports whether n records dir among its parents. It does not scan.
func (t *Tx) HasParent(n *pb.Inode, dir uint64) bool {
	return n.Parent == dir || slices.Contains(n.OtherParents, dir) || n.SpilledParents > 0 && t.number(kv.Parents.Key(n.Ino, posix.Live(dir))) > 0
}

// Upwards visits a directory and those above it, as they are stored, up to the
// root, a freed directory or MaxDepth. Each is valid only during its visit.
func (t *Tx) Upwards(dir uint64) iter.Seq[*pb.Inode] {
	return func(yield func(*pb.Inode) bool) {
		n := new(pb.Inode)
		for range MaxDepth {
			if !kv.Load(t.KV, kv.Inodes.Key(dir), n) || !yield(n) || n.Parent == dir {
				return
			}
			dir = n.Parent
		}
	}
}

// keepAncestors lets an open inode without names outlast the directories above it.
// They still exist at the first step of its chore, since theirs come later.
func (t *Tx) keepAncestors(n *pb.Inode) {
	if len(n.LastAncestors) == 0 {
		for dir := range t.Upwards(n.Parent) {
			n.LastAncestors = append(n.LastAncestors, dir.Ino)
		}
		kv.Store(t.KV, kv.Inodes.Key(n.Ino), n)
	}
}

// Path returns where a directory is now.
func (t *Tx) Path(dir uint64) (string, error) {
	var names []string
	for n := range t.Upwards(dir) {
		switch {
		case n.Nlink == 0:
			return "", syscall.ENOENT
		case n.Ino == posix.RootIno:
			slices.Reverse(names)
			return "/" + strings.Join(names, "/"), nil
		}
		names = append(names, string(n.Name))
	}
	if len(names) == MaxDepth {
		return "", syscall.ENAMETOOLONG
	}
	return "", syscall.ENOENT
}

// Resolve finds the inode at a clean path, without following symbolic links.
func (t *Tx) Resolve(path string) (*pb.Inode, error) { return t.ResolveFrom(posix.RootIno, path) }

// ResolveFrom is Resolve for a path below a directory.
func (t *Tx) ResolveFrom(ino uint64, path string) (*pb.Inode, error) {
	if len(path) > posix.MaxTarget {
		return nil, syscall.ENAMETOOLONG
	}
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		var err error
		if ino, err = t.Lookup(&pb.Lookup{Dir: ino, Name: []byte(name)}); err != nil {
			return nil, err
		} else if ino == 0 {
			return nil, syscall.ENOENT
		}
	}
	return t.Inode(ino)
}
