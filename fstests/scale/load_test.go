package scale_test

import (
	"fmt"
	"runtime/debug"
	"syscall"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/internal/datadir"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master"
	"github.com/dfs/dfs/master/blocks/ledger"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/master/replica"
	"github.com/dfs/dfs/master/session"
	"github.com/dfs/dfs/proto/pb"
)

const (
	// A transaction may take 1,000 ids, and a file with data takes two.
	perTransaction = 480
	fileSize       = 4 << 10
	blockSize      = 64 * mib
	copies         = 3
)

// loader fills the directory of a master that is not running, much faster than clients could.
type loader struct {
	b       *testing.B
	service *session.Service
	fleet   *fleet
	blocks  int
}

// load returns the simulated chunkds that hold the loaded blocks.
func load(b *testing.B, c *cluster.Cluster, chunkds int, fill func(*loader)) *fleet {
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	dir, err := datadir.Open(c.Masters[0].DataDir, "master")
	require.NoError(b, err)
	defer dir.Close()
	log, err := replica.Open(replica.Config{Dir: dir.Path(), Address: c.Masters[0].Addr, Key: c.Key, Log: logrus.StandardLogger()})
	require.NoError(b, err)
	defer func() { require.NoError(b, log.Close()) }()
	reign, err := log.AwaitReign(b.Context())
	require.NoError(b, err)
	service, err := session.New(reign, session.Config{Key: c.Key, Log: logrus.StandardLogger(), Term: master.DefaultLeaseTerm, Masters: log.Members})
	require.NoError(b, err)

	l := &loader{b: b, service: service, fleet: newFleet(c, service.ClusterID(), chunkds)}
	l.update(func(tx kv.Txn) error {
		for _, n := range l.fleet.nodes {
			ledger.PutNode(tx, n.registration.Node, n.record())
		}
		return nil
	})
	fill(l)
	require.NoError(b, service.WaitDurable(b.Context(), l.update(func(kv.Txn) error { return nil })))
	return l.fleet
}

func (l *loader) update(change func(kv.Txn) error) (index uint64) {
	index, err := l.service.Update(change)
	require.NoError(l.b, err)
	return index
}

// inBatches calls add for the ranges that make up [0, n), each in a transaction.
func (l *loader) inBatches(n int, add func(ns *namespace.Tx, from, to int) error) {
	for from := 0; from < n; from += perTransaction {
		l.update(func(tx kv.Txn) error {
			ns := &namespace.Tx{KV: newNames{tx}, Blocks: counted{}, NewID: l.service.NewID, Caller: &pb.Caller{}, Now: time.Now().UnixNano()}
			defer ns.Finish()
			return add(ns, from, min(from+perTransaction, n))
		})
	}
}

// newNames spares the store the search for names, which are all new.
type newNames struct{ kv.Txn }

func (tx newNames) Get(key []byte) []byte {
	if kv.Space(key[0]) == kv.Names {
		return nil
	}
	return tx.Txn.Get(key)
}

// counted is the accounting of blocks whose records include their files in advance.
type counted struct{}

func (counted) Reference(tx kv.Txn, block, ino uint64, bytes int64) {
	ledger.Files(block).Set(tx, ino, uint64(bytes))
}

func (counted) Synced(kv.Txn, uint64) uint64 { return blockSize }

// addBlock makes a full, healthy block on the next chunkds in turn.
func (l *loader) addBlock(tx kv.Txn, used uint64) uint64 {
	id := l.service.NewID()
	record := &pb.BlockRecord{Stamp: 2, Replication: copies, Sealed: true, Length: blockSize, Committed: blockSize, Synced: blockSize, Used: used}
	for i := range copies {
		n := l.fleet.nodes[(l.blocks+i)%len(l.fleet.nodes)]
		n.blocks = append(n.blocks, id)
		record.Replicas = append(record.Replicas, &pb.ReplicaRecord{Node: n.registration.Node, Length: blockSize, Synced: blockSize, Settled: true})
	}
	l.blocks++
	ledger.Store(tx, id, record)
	return id
}

func (l *loader) addBlocks(n int) {
	l.inBatches(n, func(ns *namespace.Tx, from, to int) error {
		for range to - from {
			l.addBlock(ns.KV, blockSize)
		}
		return nil
	})
}

func dirName(n int) string  { return fmt.Sprintf("dir%05d", n) }
func fileName(n int) string { return fmt.Sprintf("file%07d.txt", n) }

// addDirectory makes a directory in the root, of small files that share blocks.
func (l *loader) addDirectory(name string, files int) {
	const perBlock = blockSize / fileSize
	var dir, block uint64
	l.inBatches(1, func(ns *namespace.Tx, _, _ int) error {
		n, _, err := ns.Create(&pb.Create{Dir: posix.RootIno, Name: []byte(name), Mode: syscall.S_IFDIR | 0o755})
		dir = n.GetIno()
		return err
	})
	l.inBatches(files, func(ns *namespace.Tx, from, to int) error {
		for i := from; i < to; i++ {
			if i%perBlock == 0 {
				block = l.addBlock(ns.KV, uint64(min(files-i, perBlock))*fileSize)
			}
			n, _, err := ns.Create(&pb.Create{Dir: dir, Name: []byte(fileName(i)), Mode: syscall.S_IFREG | 0o644})
			if err != nil {
				return err
			}
			data := &pb.Extent{Length: fileSize, Block: block, BlockOffset: uint64(i%perBlock) * fileSize}
			if _, err := ns.Commit(&pb.Commit{Ino: n.Ino, Extents: []*pb.Extent{data}, Ctime: ns.Now}); err != nil {
				return err
			}
		}
		return nil
	})
}
