package chunkd_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/dfs/dfs/chunkd"
	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/master/blocks"
	"github.com/dfs/dfs/master/blocks/blockstest"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/packet/link"
	"github.com/dfs/dfs/proto/pb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	session = 7
	inode   = 100
	timeout = 30 * time.Second
)

var (
	key      = trust.NewKey()
	loopback = netip.MustParseAddr("127.0.0.1")
	content  = bytes.Repeat([]byte("0123456789abcdef"), 1024)
	quiet    = &logrus.Logger{Out: io.Discard, Formatter: &logrus.TextFormatter{}}
)

// master is the block map on a real port, over a store in memory.
type master struct {
	t       *testing.T
	address string
	host    *blockstest.Host
	leader  atomic.Pointer[blocks.Manager]
	resign  func()
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func follower(t *testing.T, host *blockstest.Host) *master {
	listener, server := listen(t), key.NewServer()
	m := &master{t: t, address: listener.Addr().String(), host: host}
	blocks.Register(server, func() (*blocks.Manager, error) {
		if manager := m.leader.Load(); manager != nil {
			return manager, nil
		}
		return nil, masters.NotLeader("")
	})
	go func() { _ = server.Serve(listener) }() // It ends with the test.
	t.Cleanup(server.Stop)
	return m
}

func newMaster(t *testing.T, cluster uint64) *master {
	m := follower(t, blockstest.NewHost(cluster))
	m.lead(time.Hour)
	return m
}

func (m *master) lead(deadAfter time.Duration) {
	manager, err := blocks.New(m.host, blocks.Config{
		Key: key, Log: quiet, Tick: 10 * time.Millisecond, DeadAfter: deadAfter, DeleteDelay: time.Millisecond,
	})
	require.NoError(m.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { manager.Run(ctx) })
	m.leader.Store(manager)
	m.resign = func() { m.leader.Store(nil); cancel(); running.Wait() }
	m.t.Cleanup(m.resign)
}

func (m *master) config(dirs ...string) chunkd.Config {
	return chunkd.Config{Dirs: dirs, Listener: listen(m.t), Masters: []string{m.address}, Key: key, Log: quiet}
}

// outcome starts a chunkd and waits until it is registered or has failed.
func outcome(t *testing.T, config chunkd.Config) (*chunkd.Server, error) {
	server, err := chunkd.Start(config)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	select {
	case <-server.Ready():
	case <-server.Done():
	case <-time.After(timeout):
		t.Fatal("the chunkd neither registered nor failed")
	}
	return server, server.Err()
}

func start(t *testing.T, config chunkd.Config) *chunkd.Server {
	server, err := outcome(t, config)
	require.NoError(t, err)
	return server
}

func refusal(t *testing.T, config chunkd.Config) string {
	_, err := outcome(t, config)
	require.Error(t, err)
	return err.Error()
}

func (m *master) do(change func(*blocks.Manager, kv.Txn) error) {
	_, err := m.host.Update(func(tx kv.Txn) error { return change(m.leader.Load(), tx) })
	require.NoError(m.t, err)
}

// open writes and commits content in a new block, and leaves its pipeline open.
func (m *master) open(replication uint32) (block *pb.Block, pipeline *link.Pipeline) {
	m.do(func(manager *blocks.Manager, tx kv.Txn) (err error) {
		block, err = manager.Allocate(tx, session, loopback, &pb.AllocateBlock{Replication: replication})
		return err
	})
	open := packet.Open{Block: block.Id, Stamp: block.Stamp}
	for _, at := range block.Replicas {
		open.Nodes = append(open.Nodes, packet.Node{ID: at.Node, Address: at.Address})
	}
	pool := link.NewPool(key)
	m.t.Cleanup(pool.Close)
	pipeline, bad := pool.OpenPipeline(m.t.Context(), open)
	require.Nil(m.t, bad)
	m.t.Cleanup(pipeline.Close)
	require.Nil(m.t, appendContent(pipeline, 1))
	m.do(func(manager *blocks.Manager, tx kv.Txn) error {
		manager.Reference(tx, block.Id, inode, int64(len(content)))
		return manager.Admit(tx, session, block.Id, uint64(len(content)), 0)
	})
	return block, pipeline
}

// appendContent leaves failed writes to NextAck, which names the node to blame.
func appendContent(pipeline *link.Pipeline, seq uint64) *link.BadLink {
	length := uint64(len(content))
	_ = pipeline.QueuePacket(packet.Data{Seq: seq, Offset: (seq - 1) * length, Length: length}, content)
	_ = pipeline.Flush()
	for {
		if ack, bad := pipeline.NextAck(); bad != nil || ack.Seq == seq {
			return bad
		}
	}
}

// write makes a released block of content.
func (m *master) write(replication uint32) *pb.Block {
	block, _ := m.open(replication)
	m.do(func(manager *blocks.Manager, tx kv.Txn) error { manager.Reclaim(tx, session); return nil })
	return block
}

// goodCopies counts the located replicas that give the right bytes.
func (m *master) goodCopies(id uint64) (good int) {
	var block *pb.Block
	m.do(func(manager *blocks.Manager, tx kv.Txn) (err error) {
		block, err = manager.Locate(tx, id, loopback)
		return err
	})
	pool := link.NewPool(key)
	defer pool.Close()
	for _, at := range block.Replicas {
		got := make([]byte, len(content))
		misses, err := pool.Read(m.t.Context(), at, []link.Range{{Block: id, Buf: got}}, link.Limit(timeout))
		if err == nil && len(misses) == 0 && bytes.Equal(got, content) {
			good++
		}
	}
	return good
}

func (m *master) status() *pb.ClusterStatus {
	status, err := m.leader.Load().Status()
	require.NoError(m.t, err)
	return status
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(timeout); !condition(); time.Sleep(5 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "still waiting for %s", what)
	}
}
