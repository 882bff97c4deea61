package trust

import (
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/dfs/dfs/internal/quick"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

// greeter accepts one connection, speaks first on it, and then echoes.
func greeter(t *testing.T, key *Key) (addr string, accepted <-chan error) {
	listener, result := listen(t), make(chan error, 1)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			conn, _, err = key.Accept(t.Context(), conn)
		}
		if result <- err; err == nil {
			defer conn.Close()
			_, _ = io.Copy(conn, io.MultiReader(strings.NewReader("hi "), conn))
		}
	}()
	return listener.Addr().String(), result
}

func converse(t *testing.T, key *Key, addr string) net.Conn {
	conn, err := key.Dial(t.Context(), addr)
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Write([]byte("there"))
	require.NoError(t, err)
	reply := make([]byte, 8)
	_, err = io.ReadFull(conn, reply)
	require.NoError(t, err)
	require.Equal(t, "hi there", string(reply))
	return conn
}

func TestLoopbackGoesOnInTheClear(t *testing.T) {
	key := NewKey()
	for range 20 {
		addr, _ := greeter(t, key)
		require.IsType(t, &quick.Conn{}, converse(t, key, addr))
	}
}

func TestTunnelStaysEncrypted(t *testing.T) {
	key := NewKey()
	addr, _ := greeter(t, key)
	tunnel := listen(t)
	far, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	go func() {
		defer far.Close()
		if near, err := tunnel.Accept(); err == nil {
			defer near.Close()
			go func() { _, _ = io.Copy(near, far) }()
			_, _ = io.Copy(far, near)
		}
	}()
	require.IsType(t, &secureConn{}, converse(t, key, tunnel.Addr().String()))
}

func TestOnlyLoopbackStaysOnHost(t *testing.T) {
	for ip, want := range map[string]bool{"127.0.0.1": true, "127.8.0.1": true, "::1": true, "192.0.2.1": false, "::": false} {
		end := endpointOf(&net.TCPAddr{IP: net.ParseIP(ip), Port: 1})
		require.Equal(t, want, staysOnHost(path{end, end}, path{end, end}), ip)
	}
}

func TestRefusals(t *testing.T) {
	key := NewKey()
	for reason, other := range map[string]*Key{"cluster key": NewKey(), "protocol version": {tls: key.tls, cluster: key.cluster, version: key.version + 1}} {
		addr, accepted := greeter(t, key)
		_, err := other.Dial(t.Context(), addr)
		require.ErrorContains(t, err, reason)
		require.True(t, IsRefused(err))
		require.Error(t, <-accepted)
	}
}

func TestServerChecksTheClient(t *testing.T) {
	key, lax := NewKey(), NewKey()
	lax.cluster = key.cluster
	addr, accepted := greeter(t, key)
	_, err := lax.Dial(t.Context(), addr)
	require.Error(t, err)
	require.ErrorIs(t, <-accepted, errWrongKey)
}

func TestSilentPeerIsNoRefusal(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := NewKey().Dial(ctx, listen(t).Addr().String())
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.False(t, IsRefused(err))
}

func TestGRPC(t *testing.T) {
	key, listener := NewKey(), listen(t)
	server := key.NewServer()
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	check := func(key *Key) error {
		conn, err := key.NewClient(listener.Addr().String())
		require.NoError(t, err)
		defer conn.Close()
		_, err = grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
		return err
	}
	require.NoError(t, check(key))
	require.True(t, IsRefused(check(NewKey())))
	server.Stop()
	err := check(key)
	require.Error(t, err)
	require.False(t, IsRefused(err))
}

func TestKeyFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "key")
	require.NoError(t, GenerateKey(file))
	info, err := os.Stat(file)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())
	key, err := LoadKey(file)
	require.NoError(t, err)
	require.ErrorIs(t, GenerateKey(file), os.ErrExist)

	saved, err := os.ReadFile(file)
	require.NoError(t, err)
	text := strings.TrimSpace(string(saved))
	load := func(text string) (*Key, error) {
		require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
		return LoadKey(file)
	}
	for _, edited := range []string{text, text + "\r\n", "\ufeff  " + text + " \n\n", text[:40] + "\r\n" + text[40:]} {
		same, err := load(edited)
		require.NoError(t, err)
		addr, _ := greeter(t, key)
		converse(t, same, addr)
	}
	for bad, reason := range map[string]string{"": "not a dfs key", text[:50]: "cut short", "dfs-key-v2:00": "format"} {
		_, err := load(bad)
		require.ErrorContains(t, err, reason)
	}
}
