package replica

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc"

	"github.com/dfs/dfs/internal/trust"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) {
	if dir := os.Getenv(victimDirVariable); dir != "" {
		runVictim(dir)
	}
	goleak.VerifyTestMain(m)
}

var testKey = trust.NewKey()

func testTuning() *tuning {
	t := defaultTuning
	t.tick = 25 * time.Millisecond
	t.applyInterval = 50 * time.Millisecond
	t.cacheWeight = 8 << 10
	t.segmentSize = 32 << 10
	t.keptSegments = 1
	t.reserve = 1 << 20
	return &t
}

func testLog() logrus.FieldLogger {
	log := logrus.New()
	log.SetLevel(logrus.ErrorLevel)
	return log
}

func testContext(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(2 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waiting until %s", what)
	}
}

// A node is a master on loopback. It keeps its port while it is down.
type node struct {
	*Replica
	t      testing.TB
	config Config
	socket *net.TCPListener
	server *grpc.Server
	served chan struct{}
	// deaf makes it lose all that arrives on streams.
	deaf atomic.Bool
}

func newNode(t testing.TB) *node {
	socket, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	n := &node{t: t, socket: socket}
	n.config = Config{Dir: t.TempDir(), Address: socket.Addr().String(), Key: testKey, Log: testLog(), tuning: testTuning()}
	n.serve(grpc.NewServer())
	t.Cleanup(func() {
		n.kill()
		n.stopServing()
		require.NoError(t, socket.Close())
	})
	return n
}

// borrowedListener stops accepting when it is closed, and leaves the port open.
type borrowedListener struct{ *net.TCPListener }

func (l borrowedListener) Accept() (net.Conn, error) {
	conn, err := l.TCPListener.Accept()
	if err != nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l borrowedListener) Close() error { return l.SetDeadline(time.Now()) }

func (n *node) serve(server *grpc.Server) {
	n.stopServing()
	require.NoError(n.t, n.socket.SetDeadline(time.Time{}))
	served := make(chan struct{})
	n.server, n.served = server, served
	go func() {
		defer close(served)
		_ = server.Serve(borrowedListener{n.socket})
	}()
}

func (n *node) stopServing() {
	if n.server != nil {
		n.server.Stop()
		<-n.served
	}
}

type lossyStream struct {
	grpc.ServerStream
	deaf *atomic.Bool
	read bool
}

func (s *lossyStream) RecvMsg(m any) error {
	for {
		first := !s.read // it has the route
		s.read = true
		if err := s.ServerStream.RecvMsg(m); err != nil || first || !s.deaf.Load() {
			return err
		}
	}
}

func (n *node) start() *node {
	var err error
	n.Replica, err = Open(n.config)
	require.NoError(n.t, err)
	server := n.config.Key.NewServer(grpc.StreamInterceptor(
		func(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			return handler(srv, &lossyStream{ServerStream: stream, deaf: &n.deaf})
		}))
	n.Register(server)
	n.serve(server)
	return n
}

// shut stops it cleanly.
func (n *node) shut() {
	if n.Replica != nil {
		require.NoError(n.t, n.Close())
		n.Replica = nil
		n.serve(n.config.Key.NewServer())
	}
}

// kill stops it with no hand-over, and without writing what is queued.
func (n *node) kill() {
	if n.Replica != nil {
		n.stop(ErrClosed)
		n.shut()
	}
}

func (n *node) reigning() (g *Reign) {
	if n.Replica != nil {
		_ = n.do(func() { g = n.reign })
	}
	return g
}

func (n *node) awaitReign() *Reign {
	g, err := n.AwaitReign(testContext(n.t))
	require.NoError(n.t, err)
	return g
}

func (n *node) awaitFailure() error {
	n.t.Helper()
	eventually(n.t, "it stops", func() bool { return n.Err() != nil })
	return n.Err()
}

// stored returns what is in its store.
func (n *node) stored() map[string]string {
	found := map[string]string{}
	if s := n.currentStore(); s != nil {
		_ = s.Scan(nil, nil, collect(found)) // a store that is being replaced looks empty
	}
	return found
}

func (n *node) voters() (count int) {
	_ = n.do(func() { count = len(confState(n.saved).Voters) })
	return count
}

type cluster []*node

func newCluster(t testing.TB, size int, adjust ...func(*tuning)) cluster {
	var c cluster
	var peers []string
	for range size {
		c = append(c, newNode(t))
	}
	slices.SortFunc(c, func(a, b *node) int { return strings.Compare(a.config.Address, b.config.Address) })
	for _, n := range c {
		peers = append(peers, n.config.Address)
	}
	for _, n := range c {
		for _, f := range adjust {
			f(n.config.tuning)
		}
		n.config.Peers = peers
		n.start()
	}
	c.awaitVoters(size)
	return c
}

func (c cluster) awaitVoters(count int) {
	for _, n := range c {
		eventually(n.t, "all know the voters", func() bool { return n.voters() == count })
	}
}

func (c cluster) without(gone ...*node) cluster {
	return slices.DeleteFunc(slices.Clone(c), func(n *node) bool { return slices.Contains(gone, n) })
}

// leader returns a member whose reign a quorum confirms.
func (c cluster) leader() (leader *node, g *Reign) {
	c[0].t.Helper()
	eventually(c[0].t, "somebody leads", func() bool {
		return slices.ContainsFunc(c, func(n *node) bool {
			leader, g = n, n.reigning()
			return g != nil && g.Confirm(n.t.Context()) == nil
		})
	})
	return leader, g
}

// put makes writes held, under whichever member leads.
func (c cluster) put(writes map[string]string) {
	c[0].t.Helper()
	eventually(c[0].t, "the writes are held", func() bool {
		_, g := c.leader()
		for key, value := range writes {
			index, err := set(g, key, value)
			if err != nil || g.WaitHeld(c[0].t.Context(), index) != nil {
				return false
			}
		}
		return true
	})
}

// contents reads under whichever member leads, and returns that reign too.
func (c cluster) contents() (found map[string]string, g *Reign) {
	c[0].t.Helper()
	eventually(c[0].t, "a reign outlasts a scan", func() bool {
		_, g = c.leader()
		var err error
		if found, err = scan(g); !errors.Is(err, ErrDeposed) {
			require.NoError(c[0].t, err)
		}
		return err == nil
	})
	return found, g
}

func (c cluster) awaitStored(want map[string]string) {
	for _, n := range c {
		eventually(n.t, "every store has the writes", func() bool { return fmt.Sprint(n.stored()) == fmt.Sprint(want) })
	}
}

func set(g *Reign, key, value string) (uint64, error) {
	tx := g.Begin()
	tx.Set([]byte(key), []byte(value))
	return tx.Commit()
}

func mustSet(t testing.TB, g *Reign, key, value string) uint64 {
	t.Helper()
	index, err := set(g, key, value)
	require.NoError(t, err)
	return index
}

func collect(into map[string]string) func(key, value []byte) bool {
	return func(key, value []byte) bool {
		into[string(key)] = string(value)
		return true
	}
}

func scan(g *Reign) (map[string]string, error) {
	found := map[string]string{}
	tx := g.Begin()
	tx.Scan(nil, nil, collect(found))
	_, err := tx.Discard()
	return found, err
}

func contents(t testing.TB, g *Reign) map[string]string {
	t.Helper()
	found, err := scan(g)
	require.NoError(t, err)
	return found
}

// sample returns count keys with values of about size bytes.
func sample(prefix string, count, size int) map[string]string {
	writes := map[string]string{}
	for i := range count {
		writes[fmt.Sprintf("%s%06d", prefix, i)] = fmt.Sprintf("%0*d", size, i)
	}
	return writes
}
