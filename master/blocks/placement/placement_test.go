package placement

import (
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
)

func host(n int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(n)}) }

// grid has three racks of three hosts with two nodes each.
func grid() (nodes []Node) {
	for i := range 18 {
		nodes = append(nodes, Node{ID: uint64(i), Host: host(i / 2), Rack: string(rune('a' + i/6)), Total: 100, Free: 100})
	}
	return nodes
}

func TestThreeCopiesFollowThePattern(t *testing.T) {
	random, used := rand.New(rand.NewPCG(1, 1)), map[uint64]bool{}
	for i := range 300 {
		chosen := Choose(grid(), Request{Count: 3, Writer: host(i % 9)}, random)
		require.Equal(t, host(i%9), chosen[0].Host)
		require.NotEqual(t, chosen[0].Rack, chosen[1].Rack)
		require.Equal(t, chosen[1].Rack, chosen[2].Rack)
		require.NotEqual(t, chosen[1].Host, chosen[2].Host)
		used[chosen[1].ID] = true
	}
	require.Len(t, used, 18)
}

func TestBusyAndCrampedNodesComeLast(t *testing.T) {
	nodes := []Node{{ID: 0, Free: 5}, {ID: 1, Free: 100, Load: 50}, {ID: 2, Free: 10}}
	chosen := Choose(nodes, Request{Count: 5, Size: 10}, rand.New(rand.NewPCG(1, 1)))
	require.Equal(t, []Node{nodes[2], nodes[1], nodes[0]}, chosen)
}

func TestChooseAndKeepReachTheSpreadThatTheNodesAllow(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 1000 {
		nodes := grid()
		random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
		nodes = nodes[:1+random.IntN(6)]
		for i := range nodes {
			nodes[i].Free = random.Uint64N(100)
		}
		count := 1 + random.IntN(4)
		for _, picked := range [][]Node{Keep(nodes, count), Choose(nodes, Request{Count: count, Size: 50}, random)} {
			require.Len(t, picked, min(count, len(nodes)))
			require.Equal(t, SpreadOf(nodes).For(count), SpreadOf(picked))
			for i, n := range picked {
				require.False(t, Contains(picked[:i], n.ID))
			}
		}
	}
}

func TestAMoveNeitherOvershootsNorCostsSpread(t *testing.T) {
	nodes := grid()
	from, other, sameRack, otherRack := nodes[0], nodes[6], nodes[2], nodes[8]
	from.Free = 20
	holders := []Node{from, other}
	require.True(t, Relieves(holders, from, sameRack, 10))
	require.False(t, Relieves(holders, from, sameRack, 41), "the target would be the fuller one")
	require.False(t, Relieves(holders, from, otherRack, 10), "both copies would be in one rack")
	require.False(t, Relieves(holders, from, other, 10))

	sameRack.Free = 25
	require.False(t, Relieves(holders, from, sameRack, 1), "they are even enough")
}
