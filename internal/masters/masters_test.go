package masters

import (
	"context"
	"fmt"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/dfs/dfs/internal/trust"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestParse(t *testing.T) {
	addrs, err := Parse("a, b:1,10.0.0.1,::1,[::2],[::3]:9,a:7400")
	require.NoError(t, err)
	require.Equal(t, []string{"a:7400", "b:1", "10.0.0.1:7400", "[::1]:7400", "[::2]:7400", "[::3]:9"}, addrs)
	for _, bad := range []string{"", "a,", ":1", "a:", "a:0", "a:65536", "a:b", "a:1:2", "a/b", "a b", "http://a"} {
		_, err := Parse(bad)
		require.Error(t, err, bad)
	}
}

// visit runs one call, in which each master gives its answer, and returns the masters asked.
func visit(ctx context.Context, p *Pool, answers map[string]error) (asked []string, err error) {
	err = p.Do(ctx, func(_ context.Context, conn *grpc.ClientConn) error {
		addr := conn.Target()[len("passthrough:///"):]
		asked = append(asked, addr)
		return answers[addr]
	})
	return asked, err
}

func newPool(t *testing.T, addrs ...string) *Pool {
	p := New(trust.NewKey(), addrs)
	t.Cleanup(p.Close)
	return p
}

func TestDoFindsAndRemembersTheLeader(t *testing.T) {
	p := newPool(t, "a", "b", "c", "d")
	answers := map[string]error{
		"a": status.Error(codes.DeadlineExceeded, "frozen"),
		"b": NotLeader(""),
		"c": fmt.Errorf("wrapped: %w", NotLeader("new")),
	}
	asked, err := visit(t.Context(), p, answers)
	require.NoError(t, err)
	require.Equal(t, []string{"a", "b", "c", "new"}, asked)
	asked, _ = visit(t.Context(), p, answers)
	require.Equal(t, []string{"new"}, asked)

	p.Suspect()
	asked, _ = visit(t.Context(), p, nil)
	require.Equal(t, []string{"a"}, asked)
}

func TestDoReturnsOtherErrorsAtOnce(t *testing.T) {
	p, denied := newPool(t, "a", "b"), status.Error(codes.InvalidArgument, "no")
	asked, err := visit(t.Context(), p, map[string]error{"a": denied})
	require.Equal(t, denied, err)
	require.Len(t, asked, 1)
	p.Close()
	_, err = visit(t.Context(), p, nil)
	require.ErrorIs(t, err, ErrClosed)
}

func TestDoBacksOffUntilTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		asked, err := visit(ctx, newPool(t, "a", "b"), map[string]error{"a": NotLeader("b"), "b": NotLeader("a")})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.ErrorContains(t, err, "a,b (this master is not the leader)")
		require.InDelta(t, 110, len(asked), 10)
	})
}

func TestLearnIsBounded(t *testing.T) {
	p := newPool(t, "seed")
	for i := range 100 {
		p.Learn([]string{fmt.Sprint("m", i), "x", "y"})
	}
	require.Equal(t, 3, p.Len())
	require.Len(t, p.addrs, 1+maxLearned)
	require.Subset(t, p.addrs, []string{"seed", "m99"})
}

func TestWrongKeyIsNotRetried(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := trust.NewKey().NewServer()
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	calls := 0
	err = newPool(t, listener.Addr().String()).Do(t.Context(), func(ctx context.Context, conn *grpc.ClientConn) error {
		calls++
		return conn.Invoke(ctx, "/any/Method", &emptypb.Empty{}, &emptypb.Empty{})
	})
	require.True(t, trust.IsRefused(err))
	require.EqualError(t, err, fmt.Sprintf("handshake with %s: peer refused: it has a different cluster key", listener.Addr()))
	require.Equal(t, 1, calls)
}
