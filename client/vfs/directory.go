package vfs

import (
	"context"
	"syscall"

	"github.com/tidwall/btree"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

const (
	// maxDirNames bounds the cached names of one directory.
	maxDirNames = maxNames / 2
	// entriesPerMiss is how many listed entries cost about as much as one lookup. A
	// directory is listed once its lookups have cost as much as that would.
	entriesPerMiss = 32
	// cachedPage is the most entries that ReadDir copies from the cache at once.
	cachedPage = 1024
)

// Entry is a name in a directory.
type Entry struct {
	Name string
	Ino  uint64
	// Cookie is its position, which grows from entry to entry and never changes.
	Cookie uint64
	// Type has the S_IFMT bits of the mode.
	Type uint32
}

// directory is the names known under a lease.
type directory struct {
	// names also has missing names, with an inode of zero.
	names map[string]*Entry
	// listing has every entry up to the cookie listed, or all if complete.
	listing  btree.Map[uint64, *Entry]
	listed   uint64
	complete bool
	// misses counts the lookups sent to the master, and reads the small files read.
	misses, reads uint64
	// coming is set while a page is fetched that no ReadDir asked for, and closed after.
	coming chan struct{}
}

func (d *directory) find(name string) (ino uint64, known bool) {
	if d == nil {
		return 0, false
	}
	if e := d.names[name]; e != nil {
		return e.Ino, true
	}
	return 0, d.complete
}

// expectPage makes others wait for a page, until its result is called.
func (d *directory) expectPage() (over func()) {
	d.coming = make(chan struct{})
	return func() {
		close(d.coming)
		d.coming = nil
	}
}

// directoryOf returns the cache of a directory, if the session holds a lease on it.
func (v *FS) directoryOf(ino uint64) *directory {
	n := v.inodes[ino]
	if n == nil || n.level < pb.Level_READ || !posix.IsDir(n.stored) {
		return nil
	}
	if n.dir != nil && len(n.dir.names) >= maxDirNames {
		v.dropNames(n)
	}
	if n.dir == nil {
		n.dir = &directory{names: map[string]*Entry{}, complete: n.stored.Children == 0}
	}
	return n.dir
}

func (v *FS) dropNames(n *inode) {
	if n.dir != nil {
		v.names -= len(n.dir.names)
		n.dir = nil
	}
}

func (v *FS) absorbEntry(fresh *pb.Entry) {
	d := v.directoryOf(fresh.Dir)
	if d == nil {
		return
	}
	v.putEntry(d, fresh)
	if uint64(len(d.names)) == 1 && fresh.Ino != 0 && v.inodes[fresh.Dir].stored.Children == 1 {
		d.listing.Set(fresh.Cookie, d.names[string(fresh.Name)])
		d.complete = true
	}
}

func (v *FS) putEntry(d *directory, fresh *pb.Entry) {
	e := &Entry{string(fresh.Name), fresh.Ino, fresh.Cookie, fresh.Type}
	v.names -= len(d.names)
	if old := d.names[e.Name]; old != nil {
		d.listing.Delete(old.Cookie)
	}
	if e.Ino == 0 && d.complete {
		delete(d.names, e.Name)
	} else {
		d.names[e.Name] = e
	}
	if e.Ino != 0 && (d.complete || e.Cookie <= d.listed) {
		d.listing.Set(e.Cookie, e)
	}
	v.names += len(d.names)
}

func (v *FS) absorbListing(req *pb.List, reply *pb.Reply) {
	d := v.directoryOf(req.Dir)
	if d == nil {
		return
	}
	if req.After <= d.listed {
		d.complete = d.complete || reply.End
		if n := len(reply.Entries); n > 0 {
			d.listed = max(d.listed, reply.Entries[n-1].Cookie)
		}
	}
	for _, e := range reply.Entries {
		v.putEntry(d, e)
		if n := v.inodes[e.Ino]; n != nil {
			n.listedIn, n.cookie = e.Dir, e.Cookie
		}
	}
}

// Cached returns the inode with that name, if that takes no call to the master.
func (v *FS) Cached(dir uint64, name string) (a Attr, ok bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	a, ok = v.cached(v.leased(dir), name)
	return a, ok && a.Ino != 0
}

func (v *FS) cached(dir *inode, name string) (a Attr, known bool) {
	if dir == nil {
		return a, false
	}
	ino, known := v.directoryOf(dir.ino).find(name)
	if ino == 0 {
		return a, known
	}
	n := v.leased(ino)
	if n == nil {
		return a, false
	}
	return n.attr(), true
}

// Lookup finds a name. It never waits for another client, so the attributes miss
// the changes that one has buffered; GetAttr has those.
func (v *FS) Lookup(ctx context.Context, caller *pb.Caller, dir uint64, name string) (Attr, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.lookup(ctx, caller, dir, name)
}

func (v *FS) lookup(ctx context.Context, caller *pb.Caller, dir uint64, name string) (a Attr, err error) {
	if err := posix.CheckName([]byte(name)); err != nil {
		return a, err
	}
	parent := v.leased(dir)
	a, known := v.cached(parent, name)
	if !known && parent != nil && v.listIfWorthwhile(ctx, caller, parent) {
		parent = v.leased(dir)
		a, known = v.cached(parent, name)
	}
	if known {
		err = posix.Access(caller, parent.stored, posix.Execute)
	} else {
		a, err = v.doForAttr(ctx, &pb.Request{Caller: caller, Op: &pb.Request_Lookup{Lookup: &pb.Lookup{Dir: dir, Name: []byte(name)}}})
	}
	if err == nil && a.Ino == 0 && v.reserved(dir, name) {
		v.unlocked(func() { a, err = v.Snapshots(ctx) })
	} else if err == nil && a.Ino == 0 {
		err = syscall.ENOENT
	}
	return a, err
}

// listIfWorthwhile notes a miss, and may fetch the next page of the directory.
func (v *FS) listIfWorthwhile(ctx context.Context, caller *pb.Caller, n *inode) bool {
	d := v.directoryOf(n.ino)
	if d == nil || d.complete || n.stored.Children >= maxDirNames/2 {
		return false
	}
	if d.misses++; d.misses*entriesPerMiss < n.stored.Children {
		return false
	}
	if d.coming != nil { // callers that miss together share one page
		return v.await(ctx, d.coming) == nil
	}
	defer d.expectPage()()
	_, err := v.do(ctx, listCall(caller, n.ino, d.listed))
	return err == nil
}

// ReadDir returns the entries that follow a cookie, and whether they are the last.
func (v *FS) ReadDir(ctx context.Context, caller *pb.Caller, dir, after uint64) (page []Entry, end bool, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	n, d := v.leased(dir), v.directoryOf(dir)
	if n == nil || d == nil || after > 0 {
		return v.readDir(ctx, caller, dir, after)
	}
	missed := !d.complete && d.listed == 0
	if d.coming != nil {
		if err := v.await(ctx, d.coming); err != nil {
			return nil, false, err
		}
	}
	if page, end, err = v.readDir(ctx, caller, dir, after); err == nil {
		v.listAhead(caller, n, missed)
	}
	return page, end, err
}

func (v *FS) readDir(ctx context.Context, caller *pb.Caller, dir, after uint64) (page []Entry, end bool, err error) {
	n, d := v.leased(dir), v.directoryOf(dir)
	if n == nil || d == nil {
		return v.list(ctx, caller, dir, after)
	}
	page = make([]Entry, 0, min(d.listing.Len(), cachedPage))
	d.listing.Ascend(after+1, func(_ uint64, e *Entry) bool {
		page = append(page, *e)
		return len(page) < cachedPage
	})
	if len(page) == 0 && !d.complete {
		return v.list(ctx, caller, dir, after)
	}
	return page, d.complete && len(page) < cachedPage, posix.Access(caller, n.stored, posix.Read)
}

func listCall(caller *pb.Caller, dir, after uint64) call {
	return call{request: &pb.Request{Caller: caller, Op: &pb.Request_List{List: &pb.List{Dir: dir, After: after}}}}
}

func (v *FS) list(ctx context.Context, caller *pb.Caller, dir, after uint64) (page []Entry, end bool, err error) {
	reply, err := v.do(ctx, listCall(caller, dir, after))
	if err != nil {
		return nil, false, err
	}
	page = make([]Entry, len(reply.Entries))
	for i, e := range reply.Entries {
		page[i] = Entry{string(e.Name), e.Ino, e.Cookie, e.Type}
	}
	return page, reply.End, nil
}
