// Package namespace evaluates filesystem operations against the master's store.
// It does no I/O of its own and knows nothing of sessions: a Tx only notes which
// inodes an operation read and changed, and the caller decides whether the leases
// on those allow it to be committed.
package namespace

import (
	"errors"
	"syscall"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/history"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// Blocks is the accounting of block use.
type Blocks interface {
	Reference(tx kv.Txn, block, ino uint64, delta int64)
	Synced(tx kv.Txn, block uint64) uint64
}

// ErrAgain says that the transaction made a step towards the operation. The
// caller commits it and evaluates the operation anew.
var ErrAgain = errors.New("the operation needs another step")

// UnsyncedError says that the operation must wait until these bytes are on disk.
type UnsyncedError struct {
	Marks []*pb.BlockMark
}

func (*UnsyncedError) Error() string { return "data is not yet synced" }

// Use is an inode that an operation read, and perhaps changed.
type Use struct {
	Inode   *pb.Inode
	Changed bool
}

// Tx evaluates one operation. If that fails, the writes must be discarded.
type Tx struct {
	KV     kv.Txn
	Blocks Blocks
	NewID  func() uint64
	Caller *pb.Caller
	Now    int64
	// History is KV again, if snapshots are to keep what the operation changes. Without
	// it they share the change, as they must when bytes move or are lost.
	History *history.Txn
	// ClearsSetID has any change to a file's bytes clear its set-id bits, asked or not.
	ClearsSetID bool

	// Used lists the inodes that the operation depends on.
	Used []Use
	// Entries lists the names that it looked up or changed, as they now are.
	Entries []*pb.Entry

	// Surveys outlives the Tx. Without it, a directory moves under a quota unmeasured.
	Surveys *Surveys

	references map[reference]int64
	// usages has the changes to quotas. The excused ones do not refuse them.
	usages  []usage
	excused []uint64
	// pushed counts the recounts that the operation asked for.
	pushed uint64
	// work counts the extents visited, to bound the size of a transaction.
	work int
}

type reference struct{ block, ino uint64 }

// Format makes the root directory of a new filesystem.
func (t *Tx) Format() {
	if t.KV.Get(kv.Inodes.Key(posix.RootIno)) != nil {
		return
	}
	// Like /tmp, so that a new cluster is of use to users other than root.
	t.add(&pb.Inode{
		Ino: posix.RootIno, Parent: posix.RootIno, Mode: syscall.S_IFDIR | 0o1777, Nlink: 2,
		Atime: t.Now, Mtime: t.Now, Ctime: t.Now,
		Replication: posix.DefaultReplication, BlockSize: posix.DefaultBlockSize,
	})
}

// Peek reads an inode as it is stored, without noting it as used.
func (t *Tx) Peek(ino uint64) (*pb.Inode, error) {
	n := new(pb.Inode)
	if !kv.Load(t.KV, kv.Inodes.Key(ino), n) {
		return nil, syscall.ESTALE
	}
	return n, nil
}

// Inode reads an inode. Within a Tx it is always the same value.
func (t *Tx) Inode(ino uint64) (*pb.Inode, error) {
	if posix.IsShadow(ino) {
		return nil, syscall.ESTALE
	}
	return t.use(ino)
}

// use is Inode for shadows too.
func (t *Tx) use(ino uint64) (*pb.Inode, error) {
	for _, use := range t.Used {
		if use.Inode.Ino == ino {
			return use.Inode, nil
		}
	}
	n, err := t.Peek(ino)
	if err != nil || n.Mode == freeing {
		return nil, syscall.ESTALE
	}
	t.Used = append(t.Used, Use{Inode: n})
	return n, nil
}

func (t *Tx) file(ino uint64) (*pb.Inode, error) {
	n, err := t.Inode(ino)
	if err != nil {
		return nil, err
	}
	return n, posix.CheckRegular(n)
}

func (t *Tx) add(n *pb.Inode) { t.Used = append(t.Used, Use{Inode: n, Changed: true}) }

// save has Finish store n.
func (t *Tx) save(n *pb.Inode) {
	for i := range t.Used {
		if t.Used[i].Inode == n {
			t.Used[i].Changed = true
		}
	}
}

// touch saves n with a new ctime.
func (t *Tx) touch(n *pb.Inode) {
	n.Ctime = t.Now
	t.save(n)
}

// Finish writes the changed inodes, the quotas and the block accounting to the store.
func (t *Tx) Finish() {
	t.settleQuotas()
	for _, use := range t.Used {
		if use.Changed {
			kv.Store(t.KV, kv.Inodes.Key(use.Inode.Ino), use.Inode)
		}
	}
	for ref, delta := range t.references {
		if delta != 0 {
			t.Blocks.Reference(t.KV, ref.block, ref.ino, delta)
		}
	}
}
