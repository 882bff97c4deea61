package nodes

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/proto/pb"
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
		address, host, err := Resolve(c.advertised, "m1:7400", peer)
		require.NoError(t, err)
		require.Equal(t, c.address, address)
		require.Equal(t, c.host, host.String())
	}
	_, _, err := Resolve("no-port", "", peer)
	require.ErrorContains(t, err, "--advertise")
}

func TestAChunkdBesideTheLeaderGoesByItsName(t *testing.T) {
	for dialed, want := range map[string]string{"m1:7400": "m1:7410", "localhost:7400": "127.0.0.1:7410", "[::]:7400": "127.0.0.1:7410", "": "127.0.0.1:7410"} {
		address, _, err := Resolve("[::]:7410", dialed, netip.MustParseAddr("::ffff:127.0.0.1"))
		require.NoError(t, err)
		require.Equal(t, want, address, dialed)
	}
}

func TestAMissingDiskOnTheFormerLeadersHostIsRefused(t *testing.T) {
	path := []byte("/disk1/dfs")
	table := NewTable(map[uint64]*pb.NodeRecord{1: {Address: "m1:7410", Host: "127.0.0.1", Disks: []*pb.Disk{{Id: 1, Path: path}}}}, Config{})
	empty := []*pb.Disk{{Path: path}}
	require.ErrorContains(t, table.Admit(1, &pb.Registration{Address: "m1:7410", Disks: empty}, netip.MustParseAddr("192.0.2.1")), "failed to mount")
	require.NoError(t, table.Admit(1, &pb.Registration{Address: "m4:7410", Disks: empty}, netip.MustParseAddr("192.0.2.4")))
}

func TestTheMastersHostHasOneName(t *testing.T) {
	local := Local{netip.MustParseAddr("192.0.2.1")}
	name := func(addr string) netip.Addr { return local.Host(netip.MustParseAddr(addr)) }
	for _, addr := range []string{"127.0.0.2", "::1", "192.0.2.1", "::ffff:192.0.2.1"} {
		require.Equal(t, name("127.0.0.1"), name(addr))
	}
	require.NotEqual(t, name("127.0.0.1"), name("192.0.2.2"))
}
