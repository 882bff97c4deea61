package trust

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
)

const (
	maxMessage   = 64 << 20
	streamWindow = 8 << 20
	connWindow   = 16 << 20
	pingInterval = 20 * time.Second
	// ackTimeout ends a connection whose ping or bytes go unacknowledged. Otherwise TCP's
	// back-off would keep it dead after a partition, for as long again as that lasted.
	ackTimeout = 3 * time.Second
)

// NewServer returns a gRPC server that only holders of the cluster key can call.
func (k *Key) NewServer(options ...grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(slices.Concat([]grpc.ServerOption{
		grpc.Creds(transport{key: k}),
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connWindow),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingInterval, Timeout: ackTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	}, options, Intercept(guard))...)
}

// NewClient returns a gRPC channel to addr, which connects when first used.
func (k *Key) NewClient(addr string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+addr, append([]grpc.DialOption{
		grpc.WithTransportCredentials(transport{key: k}),
		grpc.WithNoProxy(),
		grpc.WithIdleTimeout(0),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)),
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(connWindow),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingInterval, Timeout: ackTimeout}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 500 * time.Millisecond},
			MinConnectTimeout: handshakeTimeout,
		}),
	}, options...)...)
}

// IsRefused reports whether the peer has another key or protocol version, so
// that trying again cannot help.
func IsRefused(err error) bool {
	// gRPC keeps only the text of a handshake's error.
	return errors.Is(err, errRefused) ||
		status.Code(err) == codes.Unavailable && strings.Contains(err.Error(), errRefused.Error()+": ")
}

// After the handshake, a client says with one byte what it speaks on a gRPC port.
const (
	speaksGRPC = iota
	speaksSession
)

// WithSessions makes a server pass the connections of DialSession to serve, which
// must close them.
func (k *Key) WithSessions(serve func(net.Conn, *Credential)) grpc.ServerOption {
	return grpc.Creds(transport{k, serve})
}

// DialSession connects to a gRPC port for a protocol other than gRPC.
func (k *Key) DialSession(ctx context.Context, addr string) (net.Conn, error) {
	raw, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return k.announce(ctx, raw, speaksSession)
}

func (k *Key) announce(ctx context.Context, raw net.Conn, protocol byte) (net.Conn, error) {
	return handshake(ctx, raw, func(raw net.Conn) (net.Conn, error) {
		conn, err := k.greetServer(raw)
		if err == nil {
			_, err = conn.Write([]byte{protocol})
		}
		return conn, err
	})
}

// transport runs our handshake on gRPC's connections.
type transport struct {
	key      *Key
	sessions func(net.Conn, *Credential)
}

type authInfo struct{ peer *Credential }

func (authInfo) AuthType() string { return "dfs" }

func (t transport) ClientHandshake(ctx context.Context, _ string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, err := t.key.announce(ctx, raw, speaksGRPC)
	return conn, authInfo{}, err
}

func (t transport) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	var protocol [1]byte
	var peer *Credential
	conn, err := handshake(context.Background(), raw, func(raw net.Conn) (net.Conn, error) {
		conn, err := t.key.greetClient(raw, &peer)
		if err == nil {
			_, err = io.ReadFull(conn, protocol[:])
		}
		return conn, err
	})
	if err != nil || protocol[0] != speaksSession || t.sessions == nil {
		return conn, authInfo{peer}, err
	}
	_ = raw.SetDeadline(time.Time{}) // gRPC's; this fails only if the connection is closed
	t.sessions(conn, peer)
	return nil, nil, credentials.ErrConnDispatched
}

func (transport) Info() credentials.ProtocolInfo {
	return credentials.ProtocolInfo{SecurityProtocol: "dfs"}
}

func (t transport) Clone() credentials.TransportCredentials { return t }

func (transport) OverrideServerName(string) error { return nil }
