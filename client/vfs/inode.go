package vfs

import (
	"context"
	"time"

	"github.com/dfs/dfs/internal/extent"
	"github.com/dfs/dfs/proto/pb"
)

// inode is what the client knows of one inode. It is in the table for as long as
// the session holds it or a call uses it.
type inode struct {
	ino          uint64
	newer, older *inode
	// stored is the master's last word, which is current only under a lease.
	stored   *pb.Inode
	revision uint64
	// logged is an index of the master's log that covers stored.
	logged uint64
	// bytesVersion is the data version, unless only this client's writes changed it.
	bytesVersion uint64
	changed      signal

	level pb.Level
	stamp uint64
	// releasing is set while the hold is being lowered to keep.
	releasing, recalled bool
	keep                pb.Level
	// The kernel may use the attributes, or the directory's names, until then.
	attrsUntil, namesUntil time.Duration
	// promises counts the times that attrsUntil was set.
	promises uint64

	// users counts the open files, and the calls that need the inode to stay.
	users int
	// writtenOnce says that the first write lease is over; later ones are kept until recalled.
	writtenOnce bool
	// barriers counts the changes on their way to the master, which writes must not pass.
	barriers int

	dir    *directory
	xattrs *pb.Xattrs
	// extents holds the known parts of a spilled extent map, holes included.
	extents *extent.Map
	dirty   *dirty
	open    *openState
	locks   lockState
	ahead   []*segment
	// listedIn and cookie say where a listing showed the file, until it is first read.
	listedIn, cookie uint64
}

// view is the inode with this client's buffered changes.
func (n *inode) view() *pb.Inode {
	if n.dirty != nil {
		return n.dirty.view
	}
	return n.stored
}

func (v *FS) valid() bool { return v.session.Now() < v.session.ValidUntil() }

func (v *FS) holds(n *inode, level pb.Level) bool {
	return n != nil && n.level >= level && v.valid()
}

// leased returns the inode if the cache can answer for it.
func (v *FS) leased(ino uint64) *inode {
	n := v.inodes[ino]
	if !v.holds(n, pb.Level_READ) {
		return nil
	}
	v.touch(n)
	return n
}

func (v *FS) enter(ino uint64) *inode {
	n := v.inodes[ino]
	if n == nil {
		n = &inode{ino: ino}
		n.newer, n.older = n, n
		v.inodes[ino] = n
	}
	v.touch(n)
	return n
}

func (n *inode) unlist() { n.newer.older, n.older.newer = n.older, n.newer }

func (v *FS) touch(n *inode) {
	n.unlist()
	n.newer, n.older = &v.recent, v.recent.older
	n.newer.older, n.older.newer = n, n
}

func (v *FS) revise(n *inode) {
	v.revision++
	n.revision = v.revision
}

// use keeps an inode in the table, and pinned if it is held, until unuse.
func (v *FS) use(ino uint64) *inode {
	n := v.enter(ino)
	n.users++
	return n
}

func (v *FS) unuse(n *inode) {
	n.users--
	if n.users == 0 && n.level == pb.Level_WRITE && !n.writtenOnce && n.stored.Nlink > 0 {
		// Most files are written once. Others can then list and read them without a recall.
		n.writtenOnce = true
		v.release(n, pb.Level_READ)
		return
	}
	v.settle(n)
}

// settle lets go of an inode that is no longer of use.
func (v *FS) settle(n *inode) {
	switch {
	case n.users > 0 || n.releasing:
	case n.level == pb.Level_PIN:
		v.release(n, pb.Level_NONE)
	case n.level == pb.Level_NONE && v.inodes[n.ino] == n:
		v.dropBytes(n)
		n.unlist()
		delete(v.inodes, n.ino)
	case n.level > pb.Level_PIN && n.stored.Nlink == 0:
		v.unlinked = append(v.unlinked, n)
	}
}

func (v *FS) absorbState(state *pb.State, request *pb.Request, index uint64) {
	fresh := state.Inode
	if request.Changes() {
		v.changes.note(fresh.Ino, index)
	}
	if v.inodes[fresh.Ino] == nil && state.Stamp == 0 {
		return
	}
	n := v.enter(fresh.Ino)
	ownCommit := request.GetCommit() != nil && n.dirty != nil && n.dirty.committing
	if n.stored.GetDataVersion() != fresh.DataVersion && !ownCommit {
		n.bytesVersion = fresh.DataVersion
		v.dropBytes(n)
	}
	if request.Changes() || n.level < pb.Level_READ {
		v.keepXattrs(n, nil)
		v.revise(n)
		n.logged = index
	}
	n.stored, n.locks.elsewhere = fresh, state.Locked
	if n.dirty != nil {
		n.dirty.rebase(fresh)
	}
	if state.Stamp != 0 {
		n.level, n.stamp = state.Level, state.Stamp
	}
	v.settle(n)
}

// dropBytes forgets where the bytes of a file are, and those that were read ahead.
func (v *FS) dropBytes(n *inode) {
	if n.extents != nil {
		v.extents -= n.extents.Len()
		n.extents = nil
	}
	v.dropAhead(n)
}

// current runs use at an instant at which n is up to date. The caller is a user of n.
func (v *FS) current(ctx context.Context, n *inode, use func()) error {
	if v.holds(n, pb.Level_READ) {
		use()
		return nil
	}
	return v.acquire(ctx, nil, &pb.Acquire{Ino: n.ino}, use)
}

func (v *FS) acquire(ctx context.Context, caller *pb.Caller, req *pb.Acquire, use func()) error {
	_, err := v.do(ctx, call{
		request: &pb.Request{Caller: caller, Op: &pb.Request_Acquire{Acquire: req}},
		use:     func(*pb.Reply) { use() },
	})
	return err
}

// change sends a change of n to the master, behind the buffered ones. Like them,
// it is dropped if the open files are poisoned first.
func (v *FS) change(ctx context.Context, n *inode, c call) (*pb.Reply, error) {
	if n.open != nil {
		c.void = n.open.poisoned.wait()
	}
	n.barriers++
	n.users++
	lift := func(*pb.Reply, error) {
		n.barriers--
		n.changed.broadcast()
		v.unuse(n)
	}
	if err := v.flush(ctx, n, false); err != nil {
		lift(nil, nil)
		return nil, err
	}
	v.tails.Remove(n.ino)
	c.after = lift
	return v.do(ctx, c)
}
