package security_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/pb"
)

// commit claims that a file's first bytes are at the start of a block.
func (r *rogue) commit(ino uint64, block *pb.Block, length uint64, commit *pb.Commit) {
	must(r.call(&pb.Request{Op: &pb.Request_Acquire{Acquire: &pb.Acquire{Ino: ino, Write: true}}}))
	commit.Ino, commit.Extents = ino, []*pb.Extent{{Length: length, Block: block.Id}}
	must(r.call(&pb.Request{Op: &pb.Request_Commit{Commit: commit}}))
}

func TestSnapshotsAndLimitsBindCredentials(t *testing.T) {
	t.Parallel()
	s := siege{Cluster: cluster.Start(t, cluster.Config{})}
	s.admin = connect(t, s.Cluster, s.KeyFile)
	require.NoError(t, s.admin.Mkdir(t.Context(), "team", 0o777))
	s.teamKey = grant(t, s.Cluster, "team", "--path", "/team")
	s.guest = newRogue(t, s.Cluster, s.teamKey)
	awaitExpiry := holdOn(t, s.Cluster, grant(t, s.Cluster, "brief", "--expires", "7s"))

	t.Run("old permissions hold", s.oldPermissionsHold)
	t.Run("restore trusts no times", s.restoreTrustsNoTimes)
	t.Run("unwritten bytes stop no snapshot", s.unwrittenBytesStopNoSnapshot)
	t.Run("snapshots cannot be faked", s.snapshotsCannotBeFaked)
	t.Run("a stand-in is the user's", s.standInsBelongToTheUser)
	awaitExpiry()
	require.Equal(t, "expired", states(t, s.Cluster)["brief"])
}

// A directory that is in reach now may have been behind a closed one, or outside.
func (s siege) oldPermissionsHold(t *testing.T) {
	ctx := t.Context()
	require.NoError(t, s.admin.Mkdir(ctx, "team/closed", 0o700))
	moves := map[string]string{"team/closed/opened": "team/opened", "outside": "team/inside"}
	for from := range moves {
		require.NoError(t, errors.Join(s.admin.Mkdir(ctx, from, 0o755), s.admin.WriteFile(ctx, from+"/secret", []byte("x"), 0o644)))
	}
	succeed(t, s.Cluster, "snapshot", "create", "private")
	for from, to := range moves {
		require.NoError(t, errors.Join(s.admin.Remove(ctx, from+"/secret"), s.admin.Rename(ctx, from, to)))
	}
	succeed(t, s.Cluster, "snapshot", "create", "public")

	keyFile := grant(t, s.Cluster, "visitor", "--path", "/team", "--as", "1000:1000")
	for _, root := range []string{"/opened", "/inside"} {
		cl := must(client.Connect(ctx, client.Config{Masters: s.MasterList(), KeyFile: keyFile, Root: root}))
		_, err := cl.ReadFile(ctx, ".snapshots/private/secret")
		require.ErrorIs(t, err, fs.ErrNotExist, root)
		var names []string
		for _, entry := range must(cl.ReadDir(ctx, ".snapshots")) {
			names = append(names, entry.Name())
		}
		require.Contains(t, names, "public")
		require.NotContains(t, names, "private")
		require.NoError(t, cl.Close(ctx))
	}
	list := &pb.List{Dir: posix.Beside(inode(t, s.admin, ".snapshots/private"), inode(t, s.admin, "team/opened"))}
	_, err := newRogue(t, s.Cluster, keyFile).call(&pb.Request{Op: &pb.Request_List{List: list}})
	require.ErrorIs(t, err, syscall.EACCES)
}

func (s siege) unwrittenBytesStopNoSnapshot(t *testing.T) {
	require.NoError(t, s.admin.WriteFile(t.Context(), "team/claimed", nil, 0o644))
	s.guest.commit(inode(t, s.admin, "team/claimed"), must(s.guest.allocate(packet.MaxData)), 1000, &pb.Commit{})
	succeed(t, s.Cluster, "snapshot", "create", "despite")
}

func (s siege) restoreTrustsNoTimes(t *testing.T) {
	require.NoError(t, s.admin.WriteFile(t.Context(), "team/forged", []byte("good"), 0o644))
	succeed(t, s.Cluster, "snapshot", "create", "good")
	ino := inode(t, s.admin, "team/forged")
	before := must(s.guest.call(&pb.Request{Op: &pb.Request_Acquire{Acquire: &pb.Acquire{Ino: ino}}})).States[0].Inode
	block := must(s.guest.allocate(packet.ChunkSize))
	pipe, bad := s.guest.chunkds.OpenPipeline(t.Context(), packet.OpenOf(block), packet.ParseToken(block.Token))
	require.Nil(t, bad)
	defer pipe.Close()
	require.NoError(t, errors.Join(pipe.QueuePacket(packet.Data{Seq: 1, Length: packet.ChunkSize, Last: true}, []byte("evil")), pipe.Flush()))
	_, bad = pipe.NextAck()
	require.Nil(t, bad)
	s.guest.commit(ino, block, 4, &pb.Commit{Ctime: before.Ctime, Change: &pb.AttrChange{Mtime: &before.Mtime}})
	requireContents(t, s.admin, "team/forged", []byte("evil"))

	succeed(t, s.Cluster, "snapshot", "restore", "good", "/team/forged")
	requireContents(t, s.admin, "team/forged", []byte("good"))
}

func (s siege) snapshotsCannotBeFaked(t *testing.T) {
	create := &pb.Create{Dir: inode(t, s.admin, "team"), Name: []byte(posix.SnapshotsName), Mode: syscall.S_IFDIR | 0o755}
	_, err := s.guest.call(&pb.Request{Op: &pb.Request_Create{Create: create}})
	require.ErrorIs(t, err, syscall.EEXIST)
}

// A create that is sent again after its file was freed gets a new one.
func (s siege) standInsBelongToTheUser(t *testing.T) {
	require.NoError(t, s.admin.Chmod(t.Context(), "team", 0o777))
	keyFile := grant(t, s.Cluster, "resender", "--path", "/team", "--as", "1000:1000")
	conn, _ := s.greet(t, newRogue(t, s.Cluster, keyFile).key, &pb.Hello{})
	create := &pb.Create{Dir: inode(t, s.admin, "team"), Name: []byte("brief"), Mode: syscall.S_IFREG | 0o4777}
	request := &pb.Request{Seq: 1, Caller: &pb.Caller{}, Op: &pb.Request_Create{Create: create}}
	call := func(request *pb.Request) *pb.Reply {
		conn.Send(&pb.ToMaster{Heartbeat: 1})
		conn.Send(&pb.ToMaster{Request: request})
		for {
			var message pb.ToClient
			require.NoError(t, conn.Receive(&message))
			if message.Reply != nil {
				require.Zero(t, message.Reply.Errno)
				return message.Reply
			}
		}
	}
	first := call(request)
	removed := call(&pb.Request{Seq: 2, Slot: 1, Op: &pb.Request_Remove{Remove: &pb.Remove{Dir: create.Dir, Name: create.Name}}})
	for _, state := range removed.States {
		conn.Send(&pb.ToMaster{Returns: []*pb.Return{{Ino: state.Inode.Ino, Stamp: state.Stamp}}})
	}
	s.Await("the file is freed", func() bool {
		conn.Send(&pb.ToMaster{Heartbeat: 1})
		_, err := s.guest.call(&pb.Request{Op: &pb.Request_Sync{Sync: &pb.Sync{Ino: first.Ino}}})
		return errors.Is(err, syscall.ESTALE)
	})
	request.Resent, create.Open = true, true
	again := call(request)
	require.NotEqual(t, first.Ino, again.Ino)
	for _, state := range again.States {
		if state.Inode.Ino == again.Ino {
			require.EqualValues(t, 1000, state.Inode.Uid)
		}
	}
}

func TestTokensFollowCompactionAndFailover(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{Masters: 3, LeaseTerm: 2 * time.Second})
	ctx, writer := t.Context(), connect(t, c, c.KeyFile)
	data := func(i int) []byte { return probe.Noise(byte(i), 20_001) }
	for i := range 20 {
		require.NoError(t, writer.WriteFile(ctx, fmt.Sprint(i), data(i), 0o644))
	}
	// It needs no token, which an election would void, and looks before anything can move.
	onlooker := newRogue(t, c, c.KeyFile)
	_, blocks := onlooker.look(inode(t, writer, "0"))
	for i := 4; i < 20; i++ {
		require.NoError(t, writer.Remove(ctx, fmt.Sprint(i)))
	}
	succeed(t, c, "snapshot", "create", "s")
	require.NoError(t, errors.Join(writer.Remove(ctx, "2"), writer.Truncate(ctx, "3", 700)))

	keyFile := grant(t, c, "reader", "--read-only", "--as", "1000:1000")
	reader := must(client.Connect(ctx, client.Config{Masters: c.MasterList(), KeyFile: keyFile, NoShortCircuit: true}))
	defer reader.Close(ctx)
	open := map[*client.File]int{}
	for name, i := range map[string]int{"0": 0, ".snapshots/s/1": 1, ".snapshots/s/2": 2, ".snapshots/s/3": 3} {
		open[must(reader.Open(ctx, name))] = i
	}
	read := func() {
		for f, i := range open {
			probe.SameBytes(t, data(i), must(io.ReadAll(io.NewSectionReader(f, 0, 1<<20))))
		}
	}
	read()
	require.NoError(t, writer.Close(ctx))
	for range blocks[0].Replicas {
		c.Await("the old block is deleted", func() bool {
			_, err := onlooker.read(blocks[0], 0, 1, nil)
			return errors.Is(err, packet.NotFound)
		})
		blocks[0].Replicas = blocks[0].Replicas[1:]
	}
	read()
	c.Leader().Kill()
	c.Leader()
	requireContents(t, reader, ".snapshots/s/0", data(0))
	read()
}
