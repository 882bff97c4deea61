package library_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
)

// relay carries one connection to the master. A client that loses it goes on to
// the master's own address.
type relay struct {
	addr string
	// deaf drops what the master sends, and mute what the client does.
	deaf, mute atomic.Bool
	cut        context.CancelFunc
}

func newRelay(t *testing.T, c *cluster.Cluster) *relay {
	ctx, cut := context.WithCancel(context.Background())
	t.Cleanup(cut)
	r := &relay{addr: c.FreeAddr(), cut: cut}
	listener, err := net.Listen("tcp", r.addr)
	require.NoError(t, err)
	context.AfterFunc(ctx, func() { listener.Close() })
	master, err := net.Dial("tcp", c.Masters[0].Addr)
	require.NoError(t, err)
	context.AfterFunc(ctx, func() { master.Close() })
	go func() {
		defer listener.Close()
		if client, err := listener.Accept(); err == nil {
			go forward(client, master, &r.deaf)
			go forward(master, client, &r.mute)
		}
	}()
	return r
}

func forward(to, from net.Conn, drop *atomic.Bool) {
	defer to.Close()
	for buf := make([]byte, 64<<10); ; {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		if !drop.Load() {
			_, _ = to.Write(buf[:n]) // the other direction notices a failure
		}
	}
}
