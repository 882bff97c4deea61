package blockio

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/dfs/dfs/chunkd/store"
	"github.com/dfs/dfs/chunkd/transfer"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/pb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	kib = 1 << 10
	mib = 1 << 20
	// silence is for the tests that wait for it to pass.
	silence = 900 * time.Millisecond
)

func noise(seed, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(b)
	return b
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, 30*time.Second, 2*time.Millisecond, what)
}

// node is a chunkd's data path. Behind a proxy, it can be frozen and speaks TLS.
type node struct {
	at     *pb.Location
	dir    string
	store  *store.Store
	server *transfer.Server
	listen string
	disk   atomic.Pointer[func(store.Op) error]
	frozen sync.RWMutex
}

func (n *node) onDisk(op store.Op, fault func() error) {
	hook := func(call store.Op) error {
		if call == op {
			return fault()
		}
		return nil
	}
	n.disk.Store(&hook)
}

// cluster is some nodes, and a master that places blocks on them in order.
type cluster struct {
	t     testing.TB
	cfg   Config
	nodes []*node
	io    *IO

	mu       sync.Mutex
	blocks   map[uint64]*pb.Block
	last     uint64
	seals    map[uint64]*pb.SealBlock
	released map[uint64]bool
	corrupt  map[[2]uint64]bool
	refusal  error // of Allocate
	asked    int
	away     bool
}

func newCluster(t testing.TB, nodes int, proxied bool, cfg Config) *cluster {
	cfg.NoShortCircuit = true // or a failed node's replicas would still be read
	c := &cluster{
		t: t, blocks: map[uint64]*pb.Block{}, seals: map[uint64]*pb.SealBlock{},
		released: map[uint64]bool{}, corrupt: map[[2]uint64]bool{},
	}
	cfg.Log, _ = test.NewNullLogger()
	cfg.Master, cfg.Key = c, trust.NewKey()
	c.cfg = cfg
	for i := range nodes {
		n := &node{at: &pb.Location{Node: uint64(i + 1)}, dir: t.TempDir(), listen: "127.0.0.1:0"}
		c.start(n)
		t.Cleanup(func() { c.stop(n) })
		if n.at.Address = n.listen; proxied {
			n.at.Address = c.proxy(n)
		}
		c.nodes = append(c.nodes, n)
	}
	c.io = c.newIO()
	return c
}

func (c *cluster) newIO() *IO {
	io := New(c.cfg)
	c.t.Cleanup(io.Close)
	return io
}

func (c *cluster) start(n *node) {
	var err error
	n.store, err = store.Open(store.Config{Dirs: []string{n.dir}, Log: c.cfg.Log, Intercept: func(op store.Op, _ string) error {
		if hook := n.disk.Load(); hook != nil {
			return (*hook)(op)
		}
		return nil
	}})
	require.NoError(c.t, err)
	l, err := net.Listen("tcp", n.listen)
	require.NoError(c.t, err)
	if n.server == nil {
		n.listen = l.Addr().String()
	}
	server := transfer.New(transfer.Config{Store: n.store, Key: c.cfg.Key, Node: n.at.GetNode(), Log: c.cfg.Log, Silence: c.cfg.Silence})
	n.server = server
	go func() { _ = server.Serve(l) }()
}

func (c *cluster) stop(n *node) {
	n.server.Close()
	_ = n.store.Close()
}

func (c *cluster) freeze(n *node) {
	n.frozen.Lock()
	c.t.Cleanup(n.frozen.Unlock)
}

type gate struct {
	net.Conn
	frozen *sync.RWMutex
}

func (g gate) Write(b []byte) (int, error) {
	g.frozen.RLock()
	g.frozen.RUnlock() //nolint:staticcheck // passing through is the point
	return g.Conn.Write(b)
}

func (c *cluster) proxy(n *node) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = l.Close() })
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(gate{to, &n.frozen}, from)
		_, _ = gate{to, &n.frozen}.Write(nil)
		_ = to.Close()
	}
	go func() {
		for front, err := l.Accept(); err == nil; front, err = l.Accept() {
			if back, err := net.Dial("tcp", n.listen); err != nil {
				_ = front.Close()
			} else {
				go relay(front, back)
				go relay(back, front)
			}
		}
	}()
	return l.Addr().String()
}

func (c *cluster) with(use func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	use()
}

func (c *cluster) call(ctx context.Context, body func() error) error {
	c.mu.Lock()
	if c.away {
		c.mu.Unlock()
		<-ctx.Done()
		return ctx.Err()
	}
	defer c.mu.Unlock()
	return body()
}

func (c *cluster) Allocate(ctx context.Context, req *pb.AllocateBlock) (*pb.Block, error) {
	block := &pb.Block{Stamp: 1}
	return block, c.call(ctx, func() error {
		c.asked++
		for _, n := range c.nodes {
			if len(block.Replicas) < int(req.GetReplication()) && !slices.Contains(req.GetExcluded(), n.at.GetNode()) {
				block.Replicas = append(block.Replicas, n.at)
			}
		}
		if c.refusal != nil {
			return c.refusal
		}
		if len(block.Replicas) < min(2, int(req.GetReplication())) {
			return syscall.EAGAIN
		}
		c.last++
		block.Id, c.blocks[c.last] = c.last, block
		return nil
	})
}

func (c *cluster) Seal(ctx context.Context, seal *pb.SealBlock) error {
	return c.call(ctx, func() error {
		c.seals[seal.GetBlock()], c.released[seal.GetBlock()] = seal, seal.GetRelease()
		return nil
	})
}

func (c *cluster) Release(ctx context.Context, block uint64) error {
	return c.call(ctx, func() error {
		c.released[block] = c.seals[block] != nil
		return nil
	})
}

// Locate leaves out corrupt replicas while there are others.
func (c *cluster) Locate(ctx context.Context, id uint64) (*pb.Block, error) {
	block := &pb.Block{Id: id}
	return block, c.call(ctx, func() error {
		if c.blocks[id] == nil {
			return syscall.ENOENT
		}
		all := c.blocks[id].GetReplicas()
		block.Replicas = slices.DeleteFunc(slices.Clone(all), func(at *pb.Location) bool { return c.corrupt[[2]uint64{id, at.GetNode()}] })
		if len(block.Replicas) == 0 {
			block.Replicas = all
		}
		return nil
	})
}

func (c *cluster) ReportCorrupt(ctx context.Context, block, node uint64) error {
	return c.call(ctx, func() error {
		c.corrupt[[2]uint64{block, node}] = true
		return nil
	})
}

func (c *cluster) awaitSeal(block uint64) (seal *pb.SealBlock) {
	eventually(c.t, "the block is sealed", func() bool {
		c.with(func() { seal = c.seals[block] })
		return seal != nil
	})
	return seal
}

// rot damages the chunk at offset.
func (c *cluster) rot(n *node, block, offset uint64) {
	_, err := n.store.Seal(block, 2) // so that the name stays
	require.NoError(c.t, err)
	names, _ := filepath.Glob(filepath.Join(n.dir, "blocks", fmt.Sprintf("%016x-*", block)))
	require.Len(c.t, names, 1)
	f, err := os.OpenFile(names[0], os.O_WRONLY, 0)
	require.NoError(c.t, err)
	_, err = f.WriteAt([]byte("rotten"), packet.Encoded(offset))
	require.NoError(c.t, err)
	require.NoError(c.t, f.Close())
}

// file is pieces with the bytes that they should hold.
type file struct {
	pieces []*Piece
	data   [][]byte
}

func (f *file) append(w *Writer, count, size int, sync bool) *file {
	for range count {
		data := noise(len(f.data), size)
		f.data, f.pieces = append(f.data, data), append(f.pieces, w.Append(data, sync))
	}
	return f
}

// ranges waits for the pieces.
func (f *file) ranges(t testing.TB) (ranges []Range) {
	for i, p := range f.pieces {
		placed, err := p.Result()
		require.NoError(t, err)
		ranges = append(ranges, Range{Block: placed.Block, Offset: placed.Offset, Buf: make([]byte, len(f.data[i]))})
	}
	return ranges
}

// check reads the pieces one after another.
func (f *file) check(t testing.TB, io *IO) {
	t.Helper()
	for i, r := range f.ranges(t) {
		require.NoError(t, io.Read(t.Context(), []Range{r}))
		require.True(t, bytes.Equal(f.data[i], r.Buf), "piece %d", i)
	}
}

// write stores a file on three nodes.
func (c *cluster) write(count, size int, blockSize int64) *file {
	w := c.io.NewWriter(3, blockSize)
	defer w.Close()
	f := new(file).append(w, count, size, false)
	f.ranges(c.t)
	return f
}
