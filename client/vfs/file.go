package vfs

import (
	"cmp"
	"context"
	"fmt"
	"syscall"

	"github.com/dfs/dfs/client/blockio"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

var (
	errPoisoned = fmt.Errorf("a lock or unsaved data was lost while the master was out of reach: %w", syscall.EIO)
	errLost     = fmt.Errorf("a power cut took bytes that were not yet synced: %w", syscall.EIO)
)

// OpenOptions says how a file will be used.
type OpenOptions struct {
	// Access has the posix.Read and posix.Write bits.
	Access uint32
	// Truncate empties the file; ClearSetID then also clears its set-id bits.
	Truncate, ClearSetID bool
}

// File is an open inode, which stays even if it loses its last name.
type File struct {
	v     *FS
	n     *inode
	state *openState

	// The FS's mutex guards these.
	writable, unflushed, closed bool
	// The counts of the inode that this file has seen, or reported.
	poisonings, writeFailures, flushFailures int
	// version is the data version at the opening, or of the last loss reported.
	version uint64
	stream  readStream
}

// openState is shared by the open files of an inode.
type openState struct {
	files int
	// unflushed counts the writable files that have a close ahead of them.
	unflushed     int
	read, written bool

	poisonings int
	poisoned   signal
	// failures counts the times that buffered changes were dropped, last for failure.
	failures int
	failure  error

	// runEnd and run are the end and length of the latest sequential writes.
	runEnd, run uint64
	// own is the writer of a file that has earned blocks of its own.
	own            *blockio.Writer
	ownReplication uint32
}

func (o *openState) awaitsClose() bool { return o != nil && o.unflushed > 0 }
func (o *openState) wasWritten() bool  { return o != nil && o.written }

func (v *FS) newFile(n *inode, access uint32) *File {
	n.users++
	if n.open == nil {
		n.open = new(openState)
	}
	o := n.open
	o.files++
	f := &File{
		v: v, n: n, state: o, writable: access&posix.Write != 0, version: n.stored.GetDataVersion(),
		poisonings: o.poisonings, writeFailures: o.failures, flushFailures: o.failures,
	}
	f.setUnflushed(f.writable)
	return f
}

func (f *File) setUnflushed(unflushed bool) {
	if unflushed && !f.unflushed {
		f.state.unflushed++
	} else if f.unflushed && !unflushed {
		f.state.unflushed--
	}
	f.unflushed = unflushed
}

// Open opens a file or directory.
func (v *FS) Open(ctx context.Context, caller *pb.Caller, ino uint64, options OpenOptions) (*File, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	n := v.use(ino)
	defer v.unuse(n)
	var err error
	switch {
	case (posix.Frozen(ino) || v.restrictions.readOnly) && options.Access&posix.Write != 0:
		err = syscall.EROFS
	case v.holds(n, pb.Level_READ):
		err = posix.Access(caller, n.view(), options.Access)
	case caller.GetChecked() && (options.Truncate || v.holds(n, pb.Level_PIN)):
	default:
		err = v.acquire(ctx, caller, &pb.Acquire{Ino: ino, Pin: true, Peek: caller.GetChecked(), Access: options.Access}, func() {})
	}
	if err == nil && options.Truncate {
		truncate := &pb.SetAttr{Ino: ino, Size: new(uint64), Open: true, Change: &pb.AttrChange{ClearSetId: options.ClearSetID}}
		_, err = v.change(ctx, n, call{request: &pb.Request{Caller: caller, Op: &pb.Request_SetAttr{SetAttr: truncate}}})
	}
	if err == nil && n.level == pb.Level_NONE { // the answer to a resent call grants nothing
		err = v.acquire(ctx, nil, &pb.Acquire{Ino: ino, Pin: true, Peek: true}, func() {})
	}
	if err != nil {
		return nil, err
	}
	return v.newFile(n, options.Access), nil
}

// Create makes a regular file and opens it. If the request allows for an existing
// name, it returns that inode instead, without a file.
func (v *FS) Create(ctx context.Context, caller *pb.Caller, req *pb.Create, access uint32) (f *File, a Attr, err error) {
	req.Open, req.Mode = true, syscall.S_IFREG|req.Mode&0o7777
	v.mu.Lock()
	defer v.mu.Unlock()
	_, err = v.do(ctx, call{
		request: &pb.Request{Caller: caller, Op: &pb.Request_Create{Create: req}},
		use: func(r *pb.Reply) {
			if a = v.attrFrom(r); r.Created {
				f = v.newFile(v.enter(r.Ino), access)
			}
		},
	})
	if f != nil && f.n.level == pb.Level_NONE { // as in Open
		if err = v.acquire(ctx, nil, &pb.Acquire{Ino: a.Ino, Pin: true, Peek: true}, func() {}); err != nil {
			f.release()
			return nil, a, err
		}
	}
	return f, a, err
}

// Ino is the file's inode.
func (f *File) Ino() uint64 { return f.n.ino }

// Writable reports whether the file was opened for writing.
func (f *File) Writable() bool { return f.writable }

// enter takes the mutex, and keeps the inode even if the file is closed meanwhile.
// Unless it fails, the caller must leave.
func (f *File) enter() error {
	f.v.mu.Lock()
	if err := f.usable(); err != nil {
		f.v.mu.Unlock()
		return err
	}
	f.n.users++
	return nil
}

func (f *File) leave() {
	f.v.unuse(f.n)
	f.v.mu.Unlock()
}

func (f *File) usable() error {
	switch {
	case f.closed || f.v.closed:
		return syscall.EBADF
	case f.poisonings != f.state.poisonings:
		return errPoisoned
	}
	return nil
}

// report returns a failure of buffered changes that seen does not count yet.
func (f *File) report(seen *int) error {
	if !f.writable || *seen == f.state.failures {
		return nil
	}
	*seen = f.state.failures
	return f.state.failure
}

// Flush commits the buffered changes, so that they outlive this client.
func (f *File) Flush(ctx context.Context) error {
	if err := f.enter(); err != nil {
		return err
	}
	defer f.leave()
	if !f.writable {
		return nil
	}
	f.setUnflushed(false)
	return f.flush(ctx, false)
}

func (f *File) flush(ctx context.Context, sync bool) error {
	err := f.v.flush(ctx, f.n, sync)
	f.writeFailures = f.state.failures
	return cmp.Or(f.usable(), f.report(&f.flushFailures), err)
}

// Sync puts the file on disk, whoever wrote it. On a directory it does so for the
// changes made in it.
func (f *File) Sync(ctx context.Context) error {
	if err := f.enter(); err != nil {
		return err
	}
	defer f.leave()
	if err := f.flush(ctx, true); err != nil {
		return err
	}
	if n := f.n; f.v.holds(n, pb.Level_READ) && n.logged <= f.v.session.Durable() &&
		len(n.stored.Unsynced) == 0 && n.stored.LostVersion <= f.version {
		return f.v.changes.report(n.ino)
	}
	reply, err := f.v.do(ctx, call{request: &pb.Request{Op: &pb.Request_Sync{Sync: &pb.Sync{Ino: f.n.ino}}}})
	if f.writable && reply.GetLostVersion() > f.version {
		f.version, err = reply.LostVersion, errLost
	}
	return cmp.Or(err, f.usable(), f.v.changes.report(f.n.ino))
}

// Release closes the file without waiting. What is still buffered is committed in
// the background, where only the log hears of a failure.
func (f *File) Release() {
	f.v.mu.Lock()
	defer f.v.mu.Unlock()
	f.release()
}

func (f *File) release() {
	if f.closed {
		return
	}
	v, n := f.v, f.n
	f.closed = true
	f.setUnflushed(false)
	if f.writable && n.dirty != nil {
		v.flushInBackground(n, true)
	}
	if f.state.files--; f.state.files == 0 {
		if f.state.own != nil && n.dirty == nil {
			f.state.own.Close()
		} else if f.state.own != nil {
			n.dirty.retired = append(n.dirty.retired, f.state.own)
		}
		n.open = nil
		v.dropAhead(n)
	}
	v.unuse(n)
}
