package library_test

import (
	"fmt"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/client/session"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/pb"
)

// bare is a session without a cache, which shows the master's replies. It answers no recall.
type bare struct {
	*session.Session
	t *testing.T
}

func (bare) Recall(*pb.Recall)               {}
func (bare) Suspend() []*pb.Claim            { return nil }
func (bare) Resume([]*pb.Claim, *pb.Welcome) {}

func connectBare(t *testing.T, c *cluster.Cluster, key *trust.Key) bare {
	log, _ := test.NewNullLogger()
	b := bare{session.New(session.Config{Masters: c.MasterAddrs(), Key: key, Log: log}, bare{}), t}
	require.NoError(t, b.Open(t.Context()))
	t.Cleanup(b.Close)
	return b
}

func (b bare) ask(request *pb.Request) *pb.Reply {
	return must(b.Do(b.t.Context(), &session.Call{Request: request, Receive: func(*pb.Reply, error) {}}))
}

func (b bare) lookup(dir uint64, name string) *pb.Reply {
	return b.ask(&pb.Request{Op: &pb.Request_Lookup{Lookup: &pb.Lookup{Dir: dir, Name: []byte(name)}}})
}

func stateOf(reply *pb.Reply, ino uint64) *pb.State {
	for _, state := range reply.States {
		if state.Inode.Ino == ino {
			return state
		}
	}
	return nil
}

func TestALookupBringsItsDirectoryUnlessTheClientHasIt(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	require.NoError(t, connect(t, c, client.Config{}).Mkdir(t.Context(), "d", 0o755))
	b := connectBare(t, c, c.Key)

	for _, keep := range []pb.Level{pb.Level_PIN, pb.Level_NONE} {
		dir := stateOf(b.lookup(posix.RootIno, "missing"), posix.RootIno)
		require.Equal(t, pb.Level_READ, dir.GetLevel())
		reply := b.lookup(posix.RootIno, "d")
		require.Nil(t, stateOf(reply, posix.RootIno))
		require.Equal(t, pb.Level_READ, stateOf(reply, reply.Ino).GetLevel())
		b.Return(&pb.Return{Ino: posix.RootIno, Stamp: dir.Stamp, Keep: keep}, false)
	}
	require.NotNil(t, stateOf(b.lookup(posix.RootIno, "d"), posix.RootIno))

	c.Masters[0].Kill()
	c.Masters[0].Start()
	require.NotNil(t, stateOf(b.lookup(posix.RootIno, "d"), posix.RootIno), "read leases end with the connection")
}

// A client that took the new name together with its old count of one would think that it has all names.
func TestALookupOfANewSnapshotBringsTheNewCount(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	c.Shell("dfs snapshot create old")
	b, dir := connectBare(t, c, c.Key), posix.SnapshotsDir(posix.RootIno)
	require.Equal(t, pb.Level_READ, stateOf(b.lookup(dir, "new"), dir).GetLevel())

	create := c.Command(cluster.Binary(t), "snapshot", "create", "new")
	require.NoError(t, create.Start())
	var reply *pb.Reply
	c.Await("the snapshot shows", func() bool {
		reply = b.lookup(dir, "new")
		return reply.Ino != 0
	})
	b.Close()
	require.NoError(t, create.Wait())
	require.EqualValues(t, 2, stateOf(reply, dir).GetInode().GetChildren())
}

func TestLookupsLocateASharedBlockOnceInAWhile(t *testing.T) {
	t.Parallel()
	const files = 20
	c := cluster.Start(t, cluster.Config{})
	writer := connect(t, c, client.Config{})
	for i := range files {
		require.NoError(t, writer.WriteFile(t.Context(), fmt.Sprint(i), noise(byte(i), 100), 0o644))
	}
	guest, _ := c.Credential(trust.Credential{Name: "guest", ReadOnly: true})
	b, located := connectBare(t, c, guest), 0
	for i := range files {
		reply := b.lookup(posix.RootIno, fmt.Sprint(i))
		require.NotEmpty(t, reply.Tokens, "each file needs its own")
		located += len(reply.Blocks)
	}
	require.Positive(t, located)
	require.Less(t, located, files)
	require.NotEmpty(t, b.ask(&pb.Request{Op: &pb.Request_List{List: &pb.List{Dir: posix.RootIno}}}).Blocks)
	c.Await("a lookup locates it again", func() bool { return len(b.lookup(posix.RootIno, "0").Blocks) > 0 })
}
