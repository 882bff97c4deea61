package namespace

import (
	"cmp"
	"syscall"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// Each entry is stored twice: by name for lookups, and by cookie for listings,
// which therefore come in order of creation and keep their positions.

// listPage is the most entries in one answer.
const listPage = 1024

func nameKey(dir uint64, name []byte) []byte { return append(kv.Names.Key(dir), name...) }

func (t *Tx) directory(ino uint64, access uint32) (*pb.Inode, error) {
	dir, err := t.Inode(ino)
	if err != nil {
		return nil, err
	}
	if !posix.IsDir(dir) {
		return nil, syscall.ENOTDIR
	}
	return dir, posix.Access(t.Caller, dir, access)
}

// slot is a name in a directory, and what it leads to, if anything.
type slot struct {
	dir   *pb.Inode
	entry *pb.Entry
	child *pb.Inode
}

func (t *Tx) find(dirIno uint64, name []byte) (slot, error) {
	dir, err := t.directory(dirIno, posix.Execute)
	if err = cmp.Or(err, posix.CheckName(name)); err != nil {
		return slot{}, err
	}
	if dir.Nlink == 0 {
		return slot{}, syscall.ENOENT
	}
	s := slot{dir: dir, entry: new(pb.Entry)}
	if dir.Children > 0 && kv.Load(t.KV, nameKey(dirIno, name), s.entry) {
		s.child, err = t.Inode(s.entry.Ino)
	}
	s.entry.Dir, s.entry.Name = dirIno, name
	t.Entries = append(t.Entries, s.entry)
	return s, err
}

// fill makes the name lead to n, or to nothing if n is nil. A name that stays
// keeps its cookie.
func (t *Tx) fill(s slot, n *pb.Inode) {
	dir, e := s.dir, s.entry
	if e.Type == syscall.S_IFDIR {
		dir.Nlink--
	}
	dir.Mtime = t.Now
	t.touch(dir)
	if s.child != nil {
		t.leave(s.child, dir)
	}
	if n == nil {
		t.KV.Delete(nameKey(dir.Ino, e.Name))
		t.unlist(dir, e.Cookie)
		e.Ino, e.Type, e.Cookie = 0, 0, 0
		return
	}
	if e.Ino == 0 {
		dir.Children++
		dir.LastCookie++
		e.Cookie = dir.LastCookie
	}
	if posix.IsDir(n) {
		dir.Nlink++
	}
	t.enter(n, dir, e.Name)
	e.Ino, e.Type = n.Ino, posix.Type(n)
	kv.Store(t.KV, nameKey(dir.Ino, e.Name), &pb.Entry{Ino: e.Ino, Type: e.Type, Cookie: e.Cookie})
	kv.Store(t.KV, ListingKey(dir, e.Cookie), &pb.Entry{Ino: e.Ino, Type: e.Type, Name: e.Name})
}

// Lookup returns the inode with that name, or zero.
func (t *Tx) Lookup(req *pb.Lookup) (uint64, error) {
	s, err := t.find(req.Dir, req.Name)
	return s.entry.GetIno(), err
}

// List puts a page of a directory in Entries, and its inodes in Used if the
// caller may see them. It reports whether that was the last page.
func (t *Tx) List(req *pb.List) (end bool, err error) {
	dir, err := t.directory(req.Dir, posix.Read)
	if err != nil {
		return false, err
	}
	if dir.Children == 0 || req.After >= dir.LastCookie {
		return true, nil
	}
	end = true
	t.KV.Scan(ListingPrefix(dir), ListingKey(dir, req.After+1), func(key, value []byte) bool {
		e := new(pb.Entry)
		if end = len(t.Entries) < listPage; !end || !kv.Decode(t.KV, key, value, e) {
			return false
		}
		e.Dir, e.Cookie = dir.Ino, Cookie(key)
		t.Entries = append(t.Entries, e)
		return uint64(len(t.Entries)) < dir.Children
	})
	if posix.Access(t.Caller, dir, posix.Execute) == nil {
		t.useListed()
	}
	return end, nil
}
