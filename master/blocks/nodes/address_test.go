package nodes

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestResolve(t *testing.T) {
	peer := netip.MustParseAddr("2001:db8::7")
	for _, c := range []struct{ advertised, address, host string }{
		{":7500", "[2001:db8::7]:7500", "2001:db8::7"},
		{"0.0.0.0:7500", "[2001:db8::7]:7500", "2001:db8::7"},
		{"192.0.2.1:7500", "192.0.2.1:7500", "192.0.2.1"},
		{"store.example:7500", "store.example:7500", "2001:db8::7"},
		{"127.0.0.1:7500", "127.0.0.1:7500", "2001:db8::7"},
	} {
		address, host, err := Resolve(c.advertised, peer)
		require.NoError(t, err)
		require.Equal(t, c.address, address)
		require.Equal(t, c.host, host.String())
	}
	_, _, err := Resolve("no-port", peer)
	require.ErrorContains(t, err, "--advertise")
}

func TestTheMastersHostHasOneName(t *testing.T) {
	local := Local{netip.MustParseAddr("192.0.2.1")}
	name := func(addr string) netip.Addr { return local.Host(netip.MustParseAddr(addr)) }
	for _, addr := range []string{"127.0.0.2", "::1", "192.0.2.1", "::ffff:192.0.2.1"} {
		require.Equal(t, name("127.0.0.1"), name(addr))
	}
	require.NotEqual(t, name("127.0.0.1"), name("192.0.2.2"))
}
