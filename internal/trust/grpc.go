package trust

import (
	"context"
	"errors"
	"net"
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
)

// NewServer returns a gRPC server that only holders of the key can reach.
func (k *Key) NewServer(options ...grpc.ServerOption) *grpc.Server {
	return grpc.NewServer(append([]grpc.ServerOption{
		grpc.Creds(transport{k}),
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connWindow),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingInterval, Timeout: pingInterval}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	}, options...)...)
}

// NewClient returns a gRPC channel to addr, which connects when first used.
func (k *Key) NewClient(addr string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+addr, append([]grpc.DialOption{
		grpc.WithTransportCredentials(transport{k}),
		grpc.WithNoProxy(),
		grpc.WithIdleTimeout(0),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)),
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(connWindow),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingInterval, Timeout: pingInterval}),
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

// transport runs our handshake on gRPC's connections.
type transport struct{ key *Key }

type authInfo struct{}

func (authInfo) AuthType() string { return "dfs" }

func (t transport) ClientHandshake(ctx context.Context, _ string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, err := handshake(ctx, raw, t.key.greetServer)
	return conn, authInfo{}, err
}

func (t transport) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, err := t.key.Accept(context.Background(), raw)
	return conn, authInfo{}, err
}

func (transport) Info() credentials.ProtocolInfo {
	return credentials.ProtocolInfo{SecurityProtocol: "dfs"}
}

func (t transport) Clone() credentials.TransportCredentials { return t }

func (transport) OverrideServerName(string) error { return nil }
