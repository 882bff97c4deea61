package fsck

import (
	"cmp"
	"path"
	"strings"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

func (c *checker) resolve(name string) (*pb.Inode, error) {
	ino := uint64(posix.RootIno)
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '/' }) {
		if ino == posix.RootIno && part == posix.SnapshotsName {
			ino = posix.SnapshotsDir(ino)
			continue
		}
		var err error
		c.step(func(ns *namespace.Tx) {
			ns.Caller = &pb.Caller{Checked: true}
			ino, err = ns.Lookup(&pb.Lookup{Dir: ino, Name: []byte(part)})
		})
		if err = cmp.Or(c.err, err); err != nil {
			return nil, err
		} else if ino == 0 {
			return nil, syscall.ENOENT
		}
	}
	if n := c.inode(ino); n != nil || c.err != nil {
		return n, c.err
	}
	return nil, syscall.ENOENT
}

// inode is nil if there is none.
func (c *checker) inode(ino uint64) (n *pb.Inode) {
	c.step(func(ns *namespace.Tx) { n, _ = ns.Peek(ino) })
	return n
}

func (c *checker) unchanged(n *pb.Inode) bool { return proto.Equal(n, c.inode(n.Ino)) }

func (c *checker) visit(name string, n *pb.Inode) {
	switch {
	case posix.IsSnapshotsDir(n.Ino):
		c.visitSnapshots(name, n.Ino)
	case posix.IsDir(n):
		c.report.Directories++
		c.confirm(name, n.Ino, func() findings { return c.countEntries(n.Ino) })
		c.visitEntries(name, n.Ino)
	case posix.IsRegular(n):
		c.report.Files++
		c.report.Bytes += n.Allocated
		c.confirm(name, n.Ino, func() findings { return c.checkFile(n.Ino) })
	}
}

func (c *checker) visitEntries(name string, dir uint64) {
	type child struct {
		name  string
		inode *pb.Inode
	}
	var children []child
	c.scanAll(kv.Listings.Key(dir), func(ns *namespace.Tx, key, value []byte) {
		e := new(pb.Entry)
		if !kv.Decode(ns.KV, key, value, e) {
			return
		}
		e.Dir, e.Cookie = dir, namespace.Cookie(key)
		name := path.Join(name, string(e.Name))
		if n, found := checkEntry(ns, e); len(found) > 0 {
			c.note(name, e.Ino, found)
		} else {
			children = append(children, child{name, n})
		}
	}, func() {
		for _, child := range children {
			c.visit(child.name, child.inode)
		}
		children = nil
	})
}

// checkEntry compares an entry of a listing with its name and its inode.
func checkEntry(ns *namespace.Tx, e *pb.Entry) (n *pb.Inode, found findings) {
	named := new(pb.Entry)
	kv.Load(ns.KV, append(kv.Names.Key(e.Dir), e.Name...), named)
	found.expect(named.Ino == e.Ino && named.Cookie == e.Cookie && named.Type == e.Type, "its name and its place in the listing disagree")
	n, err := ns.Peek(e.Ino)
	if found.expect(err == nil, "its inode does not exist"); err != nil {
		return nil, found
	}
	found.expect(posix.Type(n) == e.Type, "its entry has type %#o, and its inode %#o", e.Type, posix.Type(n))
	found.expect(n.Nlink > 0, "it has a name, but no links")
	found.expect(!posix.IsDir(n) || n.Parent == e.Dir && n.Ino != posix.RootIno, "its parent is inode %d, not %d", n.Parent, e.Dir)
	checkAncestry(&found, ns, e, n)
	return n, found
}

func (c *checker) countEntries(ino uint64) (found findings) {
	dir := c.inode(ino)
	if dir.GetNlink() == 0 {
		return nil
	}
	var names, listed, subdirs uint64
	c.scanAll(kv.Listings.Key(ino), func(*namespace.Tx, []byte, []byte) { listed++ }, func() {})
	c.scanAll(kv.Names.Key(ino), func(ns *namespace.Tx, key, value []byte) {
		var e pb.Entry
		if names++; kv.Decode(ns.KV, key, value, &e) && e.Type == syscall.S_IFDIR {
			subdirs++
		}
	}, func() {})
	if c.unchanged(dir) {
		found.expect(names == dir.Children && listed == names, "it counts %d entries, has %d names and lists %d", dir.Children, names, listed)
		found.expect(uint64(dir.Nlink) == 2+subdirs, "it has %d links and %d subdirectories", dir.Nlink, subdirs)
	}
	return found
}
