package security_test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/proto/stream"
)

// siege is a cluster with a secret file, and a credential for /team.
type siege struct {
	*cluster.Cluster
	admin       *client.Client
	root, guest *rogue
	teamKey     string
	secret      []byte
}

func TestGuards(t *testing.T) {
	t.Parallel()
	s := siege{Cluster: cluster.Start(t, cluster.Config{}), secret: probe.Noise(1, 400_000)}
	s.admin = connect(t, s.Cluster, s.KeyFile)
	require.NoError(t, s.admin.Mkdir(t.Context(), "team", 0o755))
	require.NoError(t, s.admin.WriteFile(t.Context(), "secret", s.secret, 0o600))
	s.teamKey = grant(t, s.Cluster, "team", "--path", "/team")
	s.root, s.guest = newRogue(t, s.Cluster, s.KeyFile), newRogue(t, s.Cluster, s.teamKey).awaitAdmission(s.Cluster)

	s.everyMethodNeedsTheKey(t)
	s.unlistedCredentialsAreWorthless(t)
	s.sessionsCannotBeTakenOver(t)
	s.readsStayWithinTheFile(t)
	s.snapshotsComeWithTokens(t)
	s.tokensCannotBeForgedOrLent(t)
	s.tokensFollowPermissions(t)
	s.chunkdsOnlyReadAndWrite(t)
	s.writesStayWithinTheGrant(t)
	s.othersBlocksAreOutOfReach(t)
	s.reportsAreChecked(t)
	requireContents(t, s.admin, "secret", s.secret)
}

// excerpt clones a part of the secret into the team's directory, and returns its token.
func (s siege) excerpt(t *testing.T, name string, start, end uint64) (*packet.Token, *pb.Block) {
	require.NoError(t, s.admin.WriteFile(t.Context(), "team/"+name, nil, 0o644))
	clone := &pb.Clone{From: inode(t, s.admin, "secret"), FromOffset: start, To: inode(t, s.admin, "team/"+name), Length: end - start}
	must(s.root.call(&pb.Request{Op: &pb.Request_Clone{Clone: clone}}))
	tokens, blocks := s.guest.look(clone.To)
	require.Len(t, tokens, 1)
	return &tokens[0], blocks[0]
}

func (s siege) everyMethodNeedsTheKey(t *testing.T) {
	conn := must(s.guest.key.NewClient(s.Masters[0].Addr))
	defer conn.Close()
	count := 0
	protoregistry.GlobalFiles.RangeFilesByPackage("dfs.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				method := fmt.Sprintf("/%s/%s", service.FullName(), service.Methods().Get(j).Name())
				call := must(conn.NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true}, method))
				_ = call.SendMsg(new(emptypb.Empty)) // The refusal may come first.
				if code := status.Code(call.RecvMsg(new(emptypb.Empty))); code != codes.Unimplemented {
					require.Equal(t, codes.PermissionDenied, code, method)
					count++
				}
			}
		}
		return true
	})
	require.Greater(t, count, 15)
	require.Regexp(t, `refused an administrative action.* action=Backup credential=team`, s.Masters[0].Log())
}

// greet returns the master's first message.
func (s siege) greet(t *testing.T, key *trust.Key, hello *pb.Hello) (*stream.Conn, *pb.ToClient) {
	conn := stream.New(must(key.DialSession(t.Context(), s.Masters[0].Addr)))
	t.Cleanup(func() {
		conn.Send(&pb.ToMaster{Goodbye: true})
		conn.Close()
	})
	conn.Send(&pb.ToMaster{Hello: hello})
	first := new(pb.ToClient)
	require.NoError(t, conn.Receive(first))
	return conn, first
}

func (s siege) unlistedCredentialsAreWorthless(t *testing.T) {
	_, first := s.greet(t, must(s.Key.Issue(trust.Credential{ID: 7, Name: "team", Root: posix.RootIno})), &pb.Hello{})
	require.Nil(t, first.Welcome)
	require.Contains(t, first.Refusal, "not on the cluster's list")
}

func (s siege) sessionsCannotBeTakenOver(t *testing.T) {
	other, _ := s.Credential(trust.Credential{Name: "other"})
	for _, key := range []*trust.Key{s.Key, other} {
		victim, opened := s.greet(t, key, &pb.Hello{})
		_, resumed := s.greet(t, s.guest.key, &pb.Hello{Session: opened.Welcome.Session, Attempt: 100})
		require.NotEqual(t, opened.Welcome.Session, resumed.Welcome.Session)

		victim.Send(&pb.ToMaster{Heartbeat: 1})
		var answer pb.ToClient
		require.NoError(t, victim.Receive(&answer))
		require.EqualValues(t, 1, answer.Renewed)
		_, resumed = s.greet(t, key, &pb.Hello{Session: opened.Welcome.Session, Attempt: 1})
		require.Equal(t, opened.Welcome.Session, resumed.Welcome.Session)
	}
}

func (s siege) readsStayWithinTheFile(t *testing.T) {
	honest := connect(t, s.Cluster, s.teamKey)
	check := func(name string, token *packet.Token, block *pb.Block, want []byte) {
		start, end := token.Start&^(packet.ChunkSize-1), packet.Pad(token.End)
		got, err := s.guest.read(block, start, end, token)
		require.NoError(t, err)
		probe.SameBytes(t, slices.Concat(make([]byte, token.Start-start), want, make([]byte, end-token.End)), got)
		_, err = s.guest.read(block, start, end+1, token)
		require.ErrorIs(t, err, packet.Denied)
		_, err = s.guest.read(block, start-1, end, token)
		require.ErrorIs(t, err, packet.Denied)
		requireContents(t, honest, name, want)
	}
	for i, part := range [][2]uint64{{600, 601}, {700, 1300}, {1024, 2048}, {1023, 70_001}, {1024, 399_000}, {513, 399_000}} {
		name := fmt.Sprint("part", i)
		token, block := s.excerpt(t, name, part[0], part[1])
		check(name, token, block, s.secret[part[0]:part[1]])
	}

	require.NoError(t, s.admin.Truncate(t.Context(), "team/part1", 10))
	tokens, blocks := s.guest.look(inode(t, s.admin, "team/part1"))
	check("part1", &tokens[0], blocks[0], s.secret[700:710])
}

func (s siege) snapshotsComeWithTokens(t *testing.T) {
	s.excerpt(t, "old", 300, 900)
	succeed(t, s.Cluster, "snapshot", "create", "before")
	require.NoError(t, s.admin.Remove(t.Context(), "team/old"))
	requireContents(t, connect(t, s.Cluster, s.teamKey), ".snapshots/before/old", s.secret[300:900])
}

func (s siege) tokensCannotBeForgedOrLent(t *testing.T) {
	token, block := s.excerpt(t, "lent", 1024, 2048)
	_, err := s.guest.read(block, token.Start, token.End, nil)
	require.ErrorIs(t, err, packet.Denied)
	for _, forge := range []func(*packet.Token){
		func(t *packet.Token) { t.Start-- }, func(t *packet.Token) { t.End++ },
		func(t *packet.Token) { t.Expires++ }, func(t *packet.Token) { t.MAC[15]++ },
	} {
		forged := *token
		forge(&forged)
		_, err := s.guest.read(block, token.Start, token.End, &forged)
		require.ErrorIs(t, err, packet.Denied)
	}
	_, err = s.guest.read(&pb.Block{Id: block.Id + 2, Replicas: block.Replicas}, token.Start, token.End, token)
	require.ErrorIs(t, err, packet.Denied)
	borrower := newRogue(t, s.Cluster, grant(t, s.Cluster, "borrower")).awaitAdmission(s.Cluster)
	_, err = borrower.read(block, token.Start, token.End, token)
	require.ErrorIs(t, err, packet.Denied)
}

func (s siege) tokensFollowPermissions(t *testing.T) {
	s.excerpt(t, "private", 0, 100)
	user := newRogue(t, s.Cluster, grant(t, s.Cluster, "user", "--path", "/team", "--as", "1000:1000"))
	tokens, _ := user.look(inode(t, s.admin, "team/private"))
	require.Len(t, tokens, 1)
	require.NoError(t, s.admin.Chmod(t.Context(), "team/private", 0o642))
	tokens, _ = user.look(inode(t, s.admin, "team/private"))
	require.Empty(t, tokens)
}

func (s siege) chunkdsOnlyReadAndWrite(t *testing.T) {
	_, block := s.excerpt(t, "synced", 0, 100)
	at := block.Replicas[0]
	_, err := s.root.chunkds.Sync(t.Context(), at, block.Id, packet.ChunkSize)
	require.NoError(t, err)
	_, err = s.guest.chunkds.Sync(t.Context(), at, block.Id, packet.ChunkSize)
	require.ErrorIs(t, err, io.EOF)

	// A client on this host learns where the replica is, which is of no use to other users.
	path := must(s.guest.chunkds.Find(t.Context(), at, block.Id))
	require.Zero(t, must(os.Stat(filepath.Dir(path))).Mode().Perm()&0o077)
}

func (s siege) writesStayWithinTheGrant(t *testing.T) {
	block := must(s.guest.allocate(packet.ChunkSize))
	token := packet.ParseToken(block.Token)
	refused := func(open packet.Open, tokens ...packet.Token) {
		t.Helper()
		_, bad := s.guest.chunkds.OpenPipeline(t.Context(), open, tokens...)
		require.NotNil(t, bad)
		require.Equal(t, packet.Denied, bad.Status)
	}
	for _, alter := range []func(*packet.Open){
		func(o *packet.Open) { o.Block += 2 }, func(o *packet.Open) { o.Stamp++ },
		func(o *packet.Open) { o.Nodes = o.Nodes[:1] }, func(o *packet.Open) { o.Nodes = o.Nodes[1:] },
		func(o *packet.Open) { slices.Reverse(o.Nodes) }, func(o *packet.Open) { o.Nodes[1].Address = s.Masters[0].Addr },
	} {
		open := packet.OpenOf(block)
		alter(&open)
		refused(open, token)
	}
	refused(packet.OpenOf(block))
	reading, read := s.excerpt(t, "read", 0, 100)
	refused(packet.OpenOf(read), *reading)

	pipe, bad := s.guest.chunkds.OpenPipeline(t.Context(), packet.OpenOf(block), token)
	require.Nil(t, bad)
	defer pipe.Close()
	for seq := range uint64(2) {
		require.NoError(t, pipe.QueuePacket(packet.Data{Seq: seq + 1, Offset: seq * packet.ChunkSize, Length: packet.ChunkSize}, []byte("x")))
		require.NoError(t, pipe.Flush())
		_, bad = pipe.NextAck()
		require.Equal(t, seq == 1, bad != nil)
	}
	require.Equal(t, packet.Denied, bad.Status)

	_, err := s.guest.allocate(posix.MaxBlockSize + 1)
	require.ErrorIs(t, err, syscall.EINVAL)
	_, err = newRogue(t, s.Cluster, grant(t, s.Cluster, "reader", "--read-only")).allocate(packet.ChunkSize)
	require.ErrorIs(t, err, syscall.EROFS)
}

func (s siege) othersBlocksAreOutOfReach(t *testing.T) {
	token, shared := s.excerpt(t, "reach", 0, 100)
	theirs := must(s.root.allocate(packet.MaxData))
	commit := func(r *rogue, ino uint64, x *pb.Extent) error {
		must(r.call(&pb.Request{Op: &pb.Request_Acquire{Acquire: &pb.Acquire{Ino: ino, Write: true}}}))
		_, err := r.call(&pb.Request{Op: &pb.Request_Commit{Commit: &pb.Commit{Ino: ino, Extents: []*pb.Extent{x}}}})
		return err
	}
	ino := inode(t, s.admin, "team/reach")
	require.ErrorIs(t, commit(s.guest, ino, &pb.Extent{Length: 9, Block: shared.Id}), syscall.EBADF)
	require.ErrorIs(t, commit(s.guest, ino, &pb.Extent{Length: 9, Block: theirs.Id}), syscall.EBADF)
	require.ErrorIs(t, commit(s.guest, ino, &pb.Extent{Length: 1 << 40, Block: must(s.guest.allocate(1)).Id}), syscall.EINVAL)

	must(s.guest.call(&pb.Request{Op: &pb.Request_SealBlock{SealBlock: &pb.SealBlock{Block: theirs.Id}}}))
	must(s.guest.call(&pb.Request{Op: &pb.Request_ReleaseBlock{ReleaseBlock: &pb.ReleaseBlock{Block: theirs.Id}}}))
	pipe, bad := s.root.chunkds.OpenPipeline(t.Context(), packet.OpenOf(theirs))
	require.Nil(t, bad)
	defer pipe.Close()
	require.NoError(t, pipe.QueuePacket(packet.Data{Seq: 1, Length: packet.ChunkSize, Last: true}, []byte("x")))
	require.NoError(t, pipe.Flush())
	_, bad = pipe.NextAck()
	require.Nil(t, bad)
	require.NoError(t, commit(s.root, ino, &pb.Extent{Offset: 100, Length: 1, Block: theirs.Id}), "the block is still its owner's")

	for _, proof := range [][]byte{nil, token.Append(nil)} {
		_, err := s.guest.call(&pb.Request{Op: &pb.Request_LocateBlock{LocateBlock: &pb.LocateBlock{Block: theirs.Id, Token: proof}}})
		require.ErrorIs(t, err, syscall.ENOENT)
		report := &pb.ReportCorrupt{Block: theirs.Id, Node: theirs.Replicas[0].Node, Token: proof}
		_, err = s.guest.call(&pb.Request{Op: &pb.Request_ReportCorrupt{ReportCorrupt: report}})
		require.ErrorIs(t, err, syscall.ENOENT)
	}
}

func (s siege) reportsAreChecked(t *testing.T) {
	token, block := s.excerpt(t, "reported", 5000, 5100)
	replicas := func() int {
		locate := &pb.LocateBlock{Block: block.Id, Token: token.Append(nil)}
		return len(must(s.guest.call(&pb.Request{Op: &pb.Request_LocateBlock{LocateBlock: locate}})).Blocks[0].Replicas)
	}
	report := func(at *pb.Location) {
		report := &pb.ReportCorrupt{Block: block.Id, Node: at.Node, Token: token.Append(nil)}
		must(s.guest.call(&pb.Request{Op: &pb.Request_ReportCorrupt{ReportCorrupt: report}}))
	}
	for _, at := range block.Replicas {
		report(at)
		require.Equal(t, 3, replicas())
	}

	// Masking must not give rotten bytes a good checksum.
	holder := s.Chunkds[slices.IndexFunc(s.Chunkds, func(p *cluster.Process) bool { return p.Addr == block.Replicas[0].Address })]
	holder.Rot(s.secret[5010:5090])
	_, err := s.guest.read(block, token.Start, token.End, token)
	require.ErrorIs(t, err, packet.Corrupt)
	report(block.Replicas[0])
	require.Contains(t, s.Masters[0].Log(), "has failed its check")
	s.Await("the replica is out of use, or mended", func() bool {
		_, err := s.guest.read(block, token.Start, token.End, token)
		return err == nil || replicas() == 2
	})
}
