package fstests_test

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
)

func TestOpenFileSurvivesAMasterRestart(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	data := noise(7, 3*mib)
	file := c.NewWriter(c.Mount().Path("f"))
	for part, end := range []func(*cluster.Process){(*cluster.Process).Kill, (*cluster.Process).Stop, nil} {
		file.Write(data[part*mib:][:mib])
		if end != nil {
			end(c.Masters[0])
			c.Masters[0].Start()
		}
	}
	require.NoError(t, file.Close())
	requireFile(t, c.Mount().Path("f"), data)
}

func TestOpenFileSurvivesTheLossOfTheLeader(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{Masters: 3})
	data := noise(15, 2*mib)
	file := c.NewWriter(c.Mount().Path("f"))
	file.Write(data[:mib])
	first := c.Leader()
	first.Kill()
	file.Write(data[mib:])
	require.NoError(t, file.Close())
	require.NotSame(t, first, c.Leader())
	requireFile(t, c.Mount().Path("f"), data)
}

func TestKilledCallerGetsOutOfAnOutage(t *testing.T) {
	t.Parallel()
	for name, victims := range map[string]func(*cluster.Cluster) []*cluster.Process{
		"master":  func(c *cluster.Cluster) []*cluster.Process { return c.Masters },
		"chunkds": func(c *cluster.Cluster) []*cluster.Process { return c.Chunkds },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := cluster.Start(t, cluster.Config{})
			data := noise(8, mib)
			putFile(t, c.Mount().Path("f"), data)
			m := c.Mount()
			for _, p := range victims(c) {
				p.Freeze()
			}
			result := c.Run(c.Command("timeout", "--foreground", "--signal=KILL", "1", "cat", m.Path("f")))
			require.Equal(t, 128+9, result.Code, result.Stderr)
			for _, p := range victims(c) {
				p.Thaw()
			}
			requireFile(t, m.Path("f"), data)
		})
	}
}

func TestGarbageOnAnyPortHarmsNobody(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	m := c.Mount()
	plain := func(ctx context.Context, addr string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	}
	// The connections stay open to the end, so that those which stall do so beside real work.
	pester := func(addr string, dial func(context.Context, string) (net.Conn, error)) {
		for _, garbage := range []string{
			"", "\x16\x03\x01\xff\xff", "GET / HTTP/1.1\r\n\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\xff\xff\xff\xff",
			strings.Repeat("\x00", 4096), strings.Repeat("\xff", 4096), string(noise(9, 256<<10)),
		} {
			conn, err := dial(t.Context(), addr)
			require.NoError(t, err)
			t.Cleanup(func() { conn.Close() })
			require.NoError(t, conn.SetDeadline(time.Now().Add(time.Second)))
			_, _ = conn.Write([]byte(garbage)) // The server may hang up first.
		}
	}
	pester(m.HTTP, plain)
	for _, server := range c.Servers() {
		pester(server.HTTP, plain)
		pester(server.Addr, plain)
		pester(server.Addr, c.Key.Dial)
	}

	data := noise(10, 2*mib)
	putFile(t, m.Path("f"), data)
	requireFile(t, c.Mount().Path("f"), data)
	for _, chunkd := range c.Chunkds {
		require.True(t, chunkd.Holds(sampleAt(data, 0)), "%s dropped out", chunkd.Name)
	}
}
