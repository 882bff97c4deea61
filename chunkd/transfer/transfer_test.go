package transfer

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/dfs/dfs/chunkd/store"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/packet/link"
	"github.com/dfs/dfs/proto/pb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var key = trust.NewKey()

type node struct {
	*Server
	at *pb.Location
}

// start runs a node; onSync, if not nil, precedes each fdatasync.
func start(t *testing.T, cfg Config, onSync func()) node {
	cfg.Log, _ = test.NewNullLogger()
	var err error
	cfg.Store, err = store.Open(store.Config{Dirs: []string{t.TempDir()}, Log: cfg.Log, Intercept: func(op store.Op, _ string) error {
		if op == store.OpSync && onSync != nil {
			onSync()
		}
		return nil
	}})
	require.NoError(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	cfg.Key, cfg.Node = key, uint64(l.Addr().(*net.TCPAddr).Port)
	n := node{New(cfg), &pb.Location{Node: cfg.Node, Address: l.Addr().String()}}
	served := make(chan error)
	go func() { served <- n.Serve(l) }()
	t.Cleanup(func() {
		n.Close()
		require.NoError(t, <-served)
		require.NoError(t, cfg.Store.Close())
	})
	return n
}

func newPool(t *testing.T) *link.Pool {
	pool := link.NewPool(key)
	t.Cleanup(pool.Close)
	return pool
}

func noise(seed byte, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

// put stores a replica, with the chunks at some offsets rotten.
func (n node) put(t *testing.T, id uint64, data []byte, rotten ...uint64) {
	records := packet.Encode(nil, id, 0, data)
	for _, offset := range rotten {
		records[packet.Encoded(offset)] ^= 1
	}
	a, err := n.cfg.Store.Create(id, 1)
	require.NoError(t, err)
	defer a.Close()
	require.NoError(t, a.Append(records))
}

func (n node) requireBlock(t *testing.T, id uint64, want []byte) {
	got := make([]byte, len(want))
	var ranges []link.Range
	for head, rest := (link.Range{Block: id, Buf: got}).Cut(); len(head.Buf) > 0; head, rest = rest.Cut() {
		ranges = append(ranges, head)
	}
	misses, err := newPool(t).Read(t.Context(), n.at, ranges, link.Limit(time.Minute))
	require.NoError(t, err)
	require.Empty(t, misses)
	require.True(t, bytes.Equal(want, got))
}

func opening(block uint64, nodes ...node) packet.Open {
	open := packet.Open{Block: block, Stamp: 1}
	for _, n := range nodes {
		open.Nodes = append(open.Nodes, packet.Node{ID: n.at.GetNode(), Address: n.at.GetAddress()})
	}
	return open
}

func mustOpen(t *testing.T, pool *link.Pool, open packet.Open) *link.Pipeline {
	pipe, bad := pool.OpenPipeline(t.Context(), open)
	require.Nil(t, bad)
	t.Cleanup(pipe.Close)
	return pipe
}

func requireBad(t *testing.T, bad *link.BadLink, index int, status packet.Status) {
	t.Helper()
	require.NotNil(t, bad)
	require.Equal(t, []any{index, status}, []any{bad.Index, bad.Status})
}

func TestSetUpRefusals(t *testing.T) {
	a, b, pool := start(t, Config{}, nil), start(t, Config{MaxPipelines: 1}, nil), newPool(t)
	mustOpen(t, pool, opening(1, a, b))
	require.Equal(t, 1, b.Load())

	_, bad := pool.OpenPipeline(t.Context(), opening(2, a, b))
	requireBad(t, bad, 1, packet.Busy)
	_, bad = pool.OpenPipeline(t.Context(), opening(1, a))
	requireBad(t, bad, 0, packet.Exists)
	open := opening(3, a, b)
	open.Nodes[1].ID++
	_, bad = pool.OpenPipeline(t.Context(), open)
	requireBad(t, bad, 1, packet.WrongNode)
}

func TestBadPacketsAreNotAcknowledged(t *testing.T) {
	a, b, pool := start(t, Config{}, nil), start(t, Config{}, nil), newPool(t)
	for i, c := range []struct {
		head   packet.Data
		index  int
		status packet.Status
	}{
		{packet.Data{Seq: 2, Length: 512}, 0, packet.Invalid},
		{packet.Data{Seq: 1, Offset: 512, Length: 512}, 0, packet.Invalid},
		{packet.Data{Seq: 1, Length: 100}, 0, packet.Invalid},
		{packet.Data{Seq: 1, Length: 512}, 1, packet.Corrupt},
	} {
		pipe := mustOpen(t, pool, opening(uint64(i), a, b))
		require.NoError(t, pipe.Send(func(dst []byte) []byte { return append(c.head.Append(dst), noise(0, packet.RecordSize)...) }))
		_, bad := pipe.NextAck()
		requireBad(t, bad, c.index, c.status)
	}
}

func TestBrokenPipelineFinalizesItsReplicas(t *testing.T) {
	a, b := start(t, Config{}, nil), start(t, Config{}, nil)
	pipe, data := mustOpen(t, newPool(t), opening(1, a, b)), noise(0, 1024)
	require.NoError(t, pipe.QueuePacket(packet.Data{Seq: 1, Length: 1024}, data))
	require.NoError(t, pipe.Send(packet.AppendHeartbeat))
	ack, bad := pipe.NextAck()
	require.Nil(t, bad)
	require.EqualValues(t, 1, ack.Seq)
	b.requireBlock(t, 1, data)
	pipe.Close()
	require.Eventually(t, func() bool {
		replica, _ := b.cfg.Store.Get(1)
		return replica.Finalized && replica.Length == 1024 && a.Load()+b.Load() == 0
	}, 30*time.Second, time.Millisecond)
}

func TestHungDiskIsBlamedInTheEnd(t *testing.T) {
	proceed := make(chan struct{})
	defer close(proceed)
	a := start(t, Config{}, nil)
	b := start(t, Config{Silence: 300 * time.Millisecond, Stall: 400 * time.Millisecond}, func() { <-proceed })
	pipe := mustOpen(t, newPool(t), opening(1, a, b))
	require.NoError(t, pipe.QueuePacket(packet.Data{Seq: 1, Length: 512, Sync: true}, []byte("x")))
	require.NoError(t, pipe.Flush())
	_, bad := pipe.NextAck()
	requireBad(t, bad, 1, packet.DiskError)
}

func TestSyncWaitsForASlowDiskButNotForSilence(t *testing.T) {
	t.Parallel()
	const silence = 600 * time.Millisecond
	n := start(t, Config{Silence: silence}, sync.OnceFunc(func() { time.Sleep(2 * silence) }))
	pool := newPool(t)
	pool.Silence = silence
	n.put(t, 1, noise(0, 1000))
	for range 2 {
		synced, err := pool.Sync(t.Context(), n.at, 1, 1000)
		require.NoError(t, err)
		require.EqualValues(t, 1024, synced)
	}
	_, err := pool.Sync(t.Context(), n.at, 1, 1025)
	require.ErrorIs(t, err, packet.Short)
	_, err = pool.Sync(t.Context(), n.at, 2, 1)
	require.ErrorIs(t, err, packet.NotFound)
	_, err = pool.Sync(t.Context(), &pb.Location{Address: n.at.GetAddress()}, 1, 1)
	require.ErrorIs(t, err, packet.WrongNode)

	mute, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = mute.Close() }()
	_, err = pool.Sync(t.Context(), &pb.Location{Address: mute.Addr().String()}, 1, 1)
	require.ErrorIs(t, err, link.ErrSilent)
}

func TestGarbageHarmsNobodyElse(t *testing.T) {
	n, data := start(t, Config{}, nil), noise(0, 4096)
	n.put(t, 1, data)
	bare := func(context.Context, string) (net.Conn, error) { return net.Dial("tcp", n.at.GetAddress()) }
	for _, dial := range []func(context.Context, string) (net.Conn, error){bare, key.Dial} {
		for _, garbage := range [][]byte{noise(1, 5000), []byte("GET / HTTP/1.1\r\n\r\n"), (&packet.Data{}).Append(nil), (&packet.Open{}).Append(nil), nil} {
			c, err := dial(t.Context(), n.at.GetAddress())
			require.NoError(t, err)
			t.Cleanup(func() { _ = c.Close() })
			if _, _ = c.Write(garbage); garbage != nil {
				_, _ = io.Copy(io.Discard, c) // until the server hangs up
			}
			n.requireBlock(t, 1, data)
		}
	}
}

func TestFetchMendsABlockThatIsRottenEverywhere(t *testing.T) {
	a, b, c, dead := start(t, Config{}, nil), start(t, Config{}, nil), start(t, Config{}, nil), start(t, Config{}, nil)
	dead.Close()
	data := noise(0, 3<<20)
	a.put(t, 1, data, 0, 2<<20)
	b.put(t, 1, data, 0, 512)
	c.put(t, 1, data, 512, 2<<20)
	require.ErrorIs(t, c.Verify(t.Context(), 1), store.ErrCorrupt)

	block := &pb.Block{Id: 1, Stamp: 4, Replicas: []*pb.Location{dead.at, a.at, b.at}}
	require.ErrorIs(t, c.Fetch(t.Context(), block, 3<<20), packet.Corrupt)
	block.Replicas = append(block.Replicas, c.at)
	require.NoError(t, c.Fetch(t.Context(), block, 3<<20-1))
	require.Equal(t, []store.Replica{{ID: 1, Stamp: 4, Length: 3 << 20, Synced: 3 << 20, Finalized: true}}, c.cfg.Store.List())
	require.NoError(t, c.Verify(t.Context(), 1))
	c.requireBlock(t, 1, data)
}

func TestComposeJoinsPartsAtAnyOffset(t *testing.T) {
	a, b := start(t, Config{}, nil), start(t, Config{}, nil)
	one, two := noise(1, 3<<20), noise(2, 1000)
	a.put(t, 1, one)
	b.put(t, 2, two)
	first, second := &pb.Block{Id: 1, Replicas: []*pb.Location{a.at}}, &pb.Block{Id: 2, Replicas: []*pb.Location{a.at, b.at}}
	require.NoError(t, b.Compose(t.Context(), 3, 1, []Part{{second, 3, 700, nil}, {first, 511, 2 << 20, nil}, {second, 999, 1, nil}}))
	b.requireBlock(t, 3, slices.Concat(two[3:703], one[511:][:2<<20], two[999:]))
}

func TestThrottledWorkEndsWithTheServer(t *testing.T) {
	a, b := start(t, Config{}, nil), start(t, Config{BackgroundRate: 1}, nil)
	a.put(t, 1, noise(0, 3<<20))
	time.AfterFunc(50*time.Millisecond, b.Close)
	require.Error(t, b.Fetch(t.Context(), &pb.Block{Id: 1, Replicas: []*pb.Location{a.at}}, 3<<20))
	require.Empty(t, b.cfg.Store.List())
	require.ErrorIs(t, b.Verify(t.Context(), 1), net.ErrClosed)
}
