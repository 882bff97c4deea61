package trust

import (
	"crypto/rand"
	"crypto/tls"
	"io"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

type countingConn struct {
	net.Conn
	writes atomic.Int32
}

func (c *countingConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestSecureConnBatchesAndSurvivesReadTimeouts(t *testing.T) {
	key := NewKey()
	near, far := net.Pipe()
	counted := &countingConn{Conn: near}
	client, server := newSecureConn(counted, tls.Client, key.tls), newSecureConn(far, tls.Server, key.tls)
	defer client.Close()
	defer server.Close()
	send := func(size int) (writes int32) {
		before, want, got := counted.writes.Load(), make([]byte, size), make([]byte, size)
		_, _ = rand.Read(want)
		var group errgroup.Group
		group.Go(func() error {
			_, err := client.Write(want)
			return err
		})
		_, err := io.ReadFull(server, got)
		require.NoError(t, err)
		require.NoError(t, group.Wait())
		require.Equal(t, want, got)
		return counted.writes.Load() - before
	}
	send(1)
	require.EqualValues(t, 1, send(256<<10))

	require.NoError(t, server.SetReadDeadline(time.Now()))
	_, err := server.Read(make([]byte, 1))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	require.NoError(t, server.SetReadDeadline(time.Time{}))
	require.EqualValues(t, 3, send(1<<20))
}
