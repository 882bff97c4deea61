package replica

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/pb"
)

func (c cluster) join(via *node) cluster {
	n := newNode(via.t)
	n.config.Join = via.config.Address
	return append(c, n.start())
}

// remove follows the leader, as a client does.
func (c cluster) remove(address string) (err error) {
	eventually(c[0].t, "a leader answers", func() bool {
		leader, _ := c.leader()
		err = leader.Remove(testContext(leader.t), address)
		return status.Code(err) != codes.Unavailable
	})
	return err
}

func (c cluster) awaitAllLive() {
	eventually(c[0].t, "the leader hears all", func() (live bool) {
		leader, _ := c.leader()
		_ = leader.do(func() {
			live = true
			for id := range leader.peers {
				live = live && leader.isLive(id)
			}
		})
		return live
	})
}

func TestGrowingKeepsTheReign(t *testing.T) {
	c := newCluster(t, 1, steady)
	_, g := c.leader()
	want := map[string]string{}
	for size := 2; size <= 3; size++ {
		n := newNode(t)
		steady(n.config.tuning)
		n.config.Join = c[len(c)-1].config.Address // the second time, a follower
		c = append(c, n.start())
		eventually(t, "it votes", func() bool {
			key := fmt.Sprint("k", len(want))
			want[key] = "1"
			require.NoError(t, g.WaitHeld(testContext(t), mustSet(t, g, key, "1")))
			return n.voters() == size
		})
	}
	c.awaitStored(want)
	require.Len(t, c[2].Members(), 3)
}

func TestShrinkingToOneByRemovingLeaders(t *testing.T) {
	c := newCluster(t, 3, steady)
	c.put(sample("k", 5, 5))
	require.ErrorContains(t, c.remove("127.0.0.1:1"), "no master of this cluster")
	for len(c) > 1 {
		c.awaitAllLive()
		gone, _ := c.leader()
		require.NoError(t, c.remove(gone.config.Address))
		require.ErrorContains(t, gone.awaitFailure(), "has been removed")
		gone.kill()
		require.ErrorContains(t, gone.start().awaitFailure(), "has been removed")
		c = c.without(gone)
	}
	require.ErrorContains(t, c.remove(c[0].config.Address), "the only master")
	c[0].kill()
	require.Equal(t, sample("k", 5, 5), contents(t, c[0].start().awaitReign()))
}

func TestRemovalMustLeaveAMajority(t *testing.T) {
	c := newCluster(t, 3)
	c[0].kill()
	leader, _ := c.leader()
	eventually(t, "it is missed", func() (missed bool) {
		_ = leader.do(func() { missed = !leader.isLive(memberAt(leader.head, c[0].config.Address).Id) })
		return missed
	})
	require.ErrorContains(t, c.remove(c[1].config.Address), "no majority")
	require.NoError(t, c.remove(c[0].config.Address))
	require.ErrorContains(t, c[0].start().awaitFailure(), "has been removed")
}

func TestLostDirectoryIsRefusedUntilRemoved(t *testing.T) {
	for _, which := range []int{0, 2} { // the first is the one that founds
		c := newCluster(t, 3)
		c.put(sample("k", 5, 5))
		lost := c[which]
		lost.kill()
		lost.config.Dir = t.TempDir()
		require.ErrorContains(t, lost.start().awaitFailure(), "dfs master remove "+lost.config.Address)
		lost.kill()
		require.NoError(t, c.remove(lost.config.Address))
		lost.start()
		c.awaitVoters(3)
		c.awaitStored(sample("k", 5, 5))
	}
}

func TestMajorityOfLostDirectoriesFoundsNothing(t *testing.T) {
	c := newCluster(t, 3)
	for _, n := range c {
		n.kill()
	}
	for _, n := range c[:2] {
		n.config.Dir = t.TempDir()
		n.start()
	}
	for _, round := range []func(){func() {}, func() { c[2].start() }} {
		round()
		require.NoError(t, c[0].tryFounding(c[0].describe(t.Context(), c[0].config.seeds()...)))
		require.Zero(t, c[0].description().Cluster)
	}
}

func TestForeignDirectoryIsRefused(t *testing.T) {
	c := newCluster(t, 3)
	other := newCluster(t, 1)
	other.put(sample("foreign", 5, 5))
	other[0].shut()
	c[1].kill()
	c[1].config.Dir = other[0].config.Dir
	require.ErrorContains(t, c[1].start().awaitFailure(), "another cluster")
	c[1].kill()

	other[0].config.Peers, other[0].config.Join = nil, c[0].config.Address
	require.ErrorContains(t, other[0].start().awaitFailure(), "another cluster")
	c.put(sample("k", 5, 5))
	c.without(c[1]).awaitStored(sample("k", 5, 5))
}

func TestWrongKeyOrPeersStopANewMember(t *testing.T) {
	lone, stranger := newNode(t).start(), newNode(t)
	stranger.config.Join, stranger.config.Key = lone.config.Address, trust.NewKey()
	require.True(t, trust.IsRefused(stranger.start().awaitFailure()), stranger.Err())

	a, b, absent := newNode(t), newNode(t), newNode(t)
	if a.config.Address > b.config.Address {
		a, b = b, a
	}
	a.config.Peers = []string{a.config.Address, b.config.Address}
	b.config.Peers = []string{a.config.Address, b.config.Address, absent.config.Address}
	absent.serve(testKey.NewServer())
	b.start()
	require.ErrorContains(t, a.start().awaitFailure(), "--peers")
}

func TestMemberMayMoveButNotBeCopied(t *testing.T) {
	c := newCluster(t, 3, steady)
	leader, _ := c.leader()
	old := c.without(leader)[0]
	old.shut()
	twin := newNode(t)
	twin.config.Dir = copyDir(t, old.config.Dir)
	old.start()
	require.ErrorContains(t, twin.start().awaitFailure(), "is a copy")
	twin.kill()

	old.shut()
	twin.config.Dir = old.config.Dir
	c = append(c.without(old), twin.start())
	c.put(sample("k", 5, 5))
	c.awaitStored(sample("k", 5, 5))
	require.Contains(t, leader.Members(), twin.config.Address)
}

func TestOldCopyOfAFollowerIsRefused(t *testing.T) {
	c := newCluster(t, 3, steady)
	leader, g := c.leader()
	n := c.without(leader)[0]
	n.shut()
	old := copyDir(t, n.config.Dir)
	n.start()
	settle(t, c, g)
	settle(t, c, g)
	c.awaitAllLive()
	n.shut()
	n.config.Dir = old
	require.ErrorContains(t, n.start().awaitFailure(), "old copy")
}

func TestMalformedEnvelopesHarmNobody(t *testing.T) {
	n := newNode(t).start()
	g, own := n.awaitReign(), n.description()
	route := &pb.RaftRoute{Cluster: own.Cluster, From: 7, FromAddress: newNode(t).config.Address, To: own.Member}
	message := func(kind raftpb.MessageType) [][]byte {
		b, err := proto.Marshal(&raftpb.Message{Type: &kind, From: &route.From, To: &route.To, Term: new(g.Term() + 1)})
		require.NoError(t, err)
		return [][]byte{b}
	}
	foreign := proto.CloneOf(route)
	foreign.Cluster++
	for want, envelopes := range map[codes.Code][]*pb.RaftEnvelope{
		codes.InvalidArgument: {
			{},
			{Route: route, Messages: [][]byte{{0xff}}},
			{Route: route, Messages: message(raftpb.MsgProp)},
			{Route: route, Messages: message(raftpb.MsgSnap)},
		},
		codes.FailedPrecondition: {{Route: foreign, Messages: message(raftpb.MsgHeartbeat)}},
	} {
		for _, envelope := range envelopes {
			err := n.call(n.config.Address, func(client pb.RaftClient) error {
				stream, err := client.Deliver(testContext(t), grpc.WaitForReady(true))
				require.NoError(t, err)
				require.NoError(t, stream.Send(envelope))
				_, err = stream.CloseAndRecv()
				return err
			})
			require.Equal(t, want, status.Code(err), err)
		}
	}
	require.NoError(t, g.Confirm(testContext(t)))
}
