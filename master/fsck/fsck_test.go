package fsck

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/blocks"
	"github.com/dfs/dfs/master/blocks/blockstest"
	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

const (
	block   = 1 << 40
	extents = 2*pageSize + 10
)

// sample has /dir/file, with more than a page of extents in one block.
type sample struct {
	t         *testing.T
	host      *blockstest.Host
	blocks    *blocks.Manager
	dir, file uint64
}

func newSample(t *testing.T) *sample {
	s := &sample{t: t, host: blockstest.NewHost(1)}
	var err error
	s.blocks, err = blocks.New(s.host, blocks.Config{})
	require.NoError(t, err)
	s.do(func(ns *namespace.Tx) {
		s.host.NewID()
		ns.Format()
		ledger.Store(ns.KV, block, &pb.BlockRecord{
			Replication: 1, Length: extents, Committed: extents, Synced: extents, Replicas: []*pb.ReplicaRecord{{Node: 1}},
		})
		s.dir = s.create(ns, posix.RootIno, "dir", syscall.S_IFDIR)
		s.file = s.create(ns, s.dir, "file", syscall.S_IFREG)
		commit := &pb.Commit{Ino: s.file}
		for i := range uint64(extents) {
			commit.Extents = append(commit.Extents, &pb.Extent{Offset: 2 * i, Length: 1, Block: block, BlockOffset: i})
		}
		_, err := ns.Commit(commit)
		require.NoError(t, err)
	})
	return s
}

func (s *sample) do(change func(*namespace.Tx)) {
	_, _ = s.host.Update(func(tx kv.Txn) error {
		ns := &namespace.Tx{KV: tx, Blocks: s.blocks, NewID: s.host.NewID, Caller: &pb.Caller{Checked: true}, Now: int64(s.host.NewID())}
		change(ns)
		ns.Finish()
		return nil
	})
}

func (s *sample) create(ns *namespace.Tx, dir uint64, name string, mode uint32) uint64 {
	n, _, err := ns.Create(&pb.Create{Dir: dir, Name: []byte(name), Mode: mode})
	require.NoError(s.t, err)
	return n.Ino
}

// check calls between before each transaction.
func (s *sample) check(between func()) string {
	var problems strings.Builder
	require.NoError(s.t, Check(s.t.Context(), Config{
		Update: func(read func(kv.Txn) error) (uint64, error) { between(); return s.host.Update(read) },
		Copies: func(b *pb.BlockRecord) []*pb.Location { return make([]*pb.Location, len(b.Replicas)) },
		Report: func(r *pb.CheckReport) error {
			for _, p := range r.Problems {
				fmt.Fprintf(&problems, "%s: %s\n", p.Path, p.Detail)
			}
			return nil
		},
	}, "/"))
	return problems.String()
}

func editInode(tx kv.Txn, ino uint64, edit func(*pb.Inode)) {
	n := new(pb.Inode)
	kv.Load(tx, kv.Inodes.Key(ino), n)
	edit(n)
	kv.Store(tx, kv.Inodes.Key(ino), n)
}

func editBlock(tx kv.Txn, edit func(*pb.BlockRecord)) {
	b := ledger.Load(tx, block)
	edit(b)
	ledger.StoreMarks(tx, block, b)
}

func TestDamageIsFound(t *testing.T) {
	require.Empty(t, newSample(t).check(func() {}))
	for want, damage := range map[string]func(*sample, kv.Txn){
		"/dir/file: its inode does not exist": func(s *sample, tx kv.Txn) { tx.Delete(kv.Inodes.Key(s.file)) },
		"/dir/file: its name and its place":   func(s *sample, tx kv.Txn) { tx.Delete(append(kv.Names.Key(s.dir), "file"...)) },
		"/dir: it counts 1 entries":           func(s *sample, tx kv.Txn) { tx.Delete(kv.Listings.Key(s.dir, 0, 1)) },
		"/dir: its parent":                    func(s *sample, tx kv.Txn) { editInode(tx, s.dir, func(n *pb.Inode) { n.Parent = 9 }) },
		"/dir: it has 3 links":                func(s *sample, tx kv.Txn) { editInode(tx, s.dir, func(n *pb.Inode) { n.Nlink++ }) },
		"should have 2 names, and has 1":      func(s *sample, tx kv.Txn) { editInode(tx, s.file, func(n *pb.Inode) { n.Nlink++ }) },
		"/dir/file: it has extents beyond":    func(s *sample, tx kv.Txn) { editInode(tx, s.file, func(n *pb.Inode) { n.Size-- }) },
		"/dir/file: its extents cover":        func(s *sample, tx kv.Txn) { tx.Delete(kv.Extents.Key(s.file, 0, 1)) },
		"which records 7":                     func(s *sample, tx kv.Txn) { ledger.Files(block).Set(tx, s.file, 7) },
		"is kept for inode 99":                func(_ *sample, tx kv.Txn) { ledger.Files(block).Set(tx, 99, 7) },
		"does not exist":                      func(_ *sample, tx kv.Txn) { ledger.Store(tx, block, nil) },
		"is not among those of chunkd":        func(_ *sample, tx kv.Txn) { ledger.Replicas(1).Delete(tx, block) },
		"bytes in use, and its files":         func(_ *sample, tx kv.Txn) { editBlock(tx, func(b *pb.BlockRecord) { b.Used++ }) },
		"never committed":                     func(_ *sample, tx kv.Txn) { editBlock(tx, func(b *pb.BlockRecord) { b.Committed-- }) },
		"has 1 of 2 copies":                   func(_ *sample, tx kv.Txn) { editBlock(tx, func(b *pb.BlockRecord) { b.Replication++ }) },
	} {
		s := newSample(t)
		s.do(func(ns *namespace.Tx) { damage(s, ns.KV) })
		require.Contains(t, s.check(func() {}), want)
	}
}

func TestChangesBetweenStepsRaiseNoAlarm(t *testing.T) {
	s := newSample(t)
	names, steps := [2]string{"file", "moved"}, uint64(0)
	require.Empty(t, s.check(func() {
		s.do(func(ns *namespace.Tx) {
			from, to := []byte(names[steps%2]), []byte(names[(steps+1)%2])
			require.NoError(t, ns.Rename(&pb.Rename{FromDir: s.dir, FromName: from, ToDir: s.dir, ToName: to}))
			_, err := ns.Commit(&pb.Commit{Ino: s.file, Extents: []*pb.Extent{{Offset: 2*steps + 1, Length: 1, Block: block}}})
			require.NoError(t, err)
			if steps++; steps < 20 {
				s.create(ns, s.dir, fmt.Sprint(steps), syscall.S_IFDIR)
			}
		})
	}))
}
