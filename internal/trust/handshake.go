package trust

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/dfs/dfs/internal/quick"
)

const (
	// protocolVersion covers everything that is sent after the handshake.
	protocolVersion  = 1
	handshakeTimeout = 10 * time.Second
)

var (
	errRefused  = errors.New("peer refused")
	errWrongKey = fmt.Errorf("%w: it has a different cluster key", errRefused)
	errNoServer = fmt.Errorf("%w: it has a restricted credential, and a server needs the cluster key", errRefused)
)

var dialer = net.Dialer{Timeout: handshakeTimeout}

// hello is the first message of each side inside TLS.
type hello struct {
	Version uint16
	Path    path
}

// path is a connection's two socket addresses, as one of its ends sees them.
type path struct{ Client, Server endpoint }

type endpoint struct {
	IP   [16]byte
	Port uint16
}

func endpointOf(addr net.Addr) endpoint {
	tcp, ok := addr.(*net.TCPAddr)
	if !ok {
		return endpoint{}
	}
	return endpoint{tcp.AddrPort().Addr().As16(), tcp.AddrPort().Port()}
}

func (e endpoint) isLoopback() bool { return netip.AddrFrom16(e.IP).Unmap().IsLoopback() }

// staysOnHost reports whether both ends see the same loopback connection.
// Through a tunnel or proxy they see different ports.
func staysOnHost(ours, theirs path) bool {
	return ours == theirs && ours.Client.isLoopback() && ours.Server.isLoopback()
}

// Dial connects to a member of the cluster. A connection that stays on this
// host goes on in the clear, and is returned as a *quick.Conn.
func (k *Key) Dial(ctx context.Context, addr string) (net.Conn, error) {
	raw, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	return handshake(ctx, raw, k.greetServer)
}

// Accept is the server's side of Dial. It closes raw if it fails. The caller must
// restrict a peer that is not nil.
func (k *Key) Accept(ctx context.Context, raw net.Conn) (conn net.Conn, peer *Credential, err error) {
	conn, err = handshake(ctx, raw, func(raw net.Conn) (net.Conn, error) { return k.greetClient(raw, &peer) })
	return conn, peer, err
}

func handshake(ctx context.Context, raw net.Conn, greet func(net.Conn) (net.Conn, error)) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { raw.Close() })
	conn, err := greet(quick.Wrap(raw))
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		raw.Close()
		return nil, fmt.Errorf("handshake with %s: %w", raw.RemoteAddr(), err)
	}
	return conn, nil
}

// secure starts TLS, whose handshake fails unless admit accepts the peer.
func (k *Key) secure(raw net.Conn, side func(net.Conn, *tls.Config) *tls.Conn, admit func(*Credential) error) *secureConn {
	config := k.tls.Clone()
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if len(state.PeerCertificates) == 0 {
			return errWrongKey
		}
		peer, err := k.identify(state.PeerCertificates[0])
		if err != nil {
			return err
		}
		return admit(peer)
	}
	return newSecureConn(raw, side, config)
}

func (k *Key) greetServer(raw net.Conn) (net.Conn, error) {
	secure := k.secure(raw, tls.Client, func(peer *Credential) error {
		if peer != nil {
			return errNoServer
		}
		return nil
	})
	ours := hello{k.version, path{endpointOf(raw.LocalAddr()), endpointOf(raw.RemoteAddr())}}
	if err := binary.Write(secure, binary.BigEndian, ours); err != nil {
		return nil, err
	}
	var theirs hello
	if err := binary.Read(secure, binary.BigEndian, &theirs); err != nil {
		return nil, err
	}
	if err := checkVersion(ours, theirs); err != nil || !staysOnHost(ours.Path, theirs.Path) {
		return secure, err
	}
	// TLS reads ahead, and would swallow clear bytes that follow the server's
	// hello. This byte tells the server that we have left TLS.
	_, err := raw.Write([]byte{0})
	return raw, err
}

// greetClient sets *peer to the client's credential.
func (k *Key) greetClient(raw net.Conn, peer **Credential) (net.Conn, error) {
	secure := k.secure(raw, tls.Server, func(credential *Credential) error {
		*peer = credential
		return nil
	})
	var theirs hello
	if err := binary.Read(secure, binary.BigEndian, &theirs); err != nil {
		return nil, err
	}
	ours := hello{k.version, path{endpointOf(raw.RemoteAddr()), endpointOf(raw.LocalAddr())}}
	if err := binary.Write(secure, binary.BigEndian, ours); err != nil {
		return nil, err
	}
	if err := checkVersion(ours, theirs); err != nil || !staysOnHost(ours.Path, theirs.Path) {
		return secure, err
	}
	_, err := io.ReadFull(raw, make([]byte, 1))
	return raw, err
}

func checkVersion(ours, theirs hello) error {
	if ours.Version != theirs.Version {
		return fmt.Errorf("%w: it speaks protocol version %d and this program speaks %d", errRefused, theirs.Version, ours.Version)
	}
	return nil
}
