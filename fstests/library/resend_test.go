package library_test

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/proto/stream"
)

// forgetful is a session that loses its connection, and all its leases, after each call.
type forgetful struct {
	t       *testing.T
	cluster *cluster.Cluster
	session uint64
}

func (f *forgetful) greet() *stream.Conn {
	conn := stream.New(must(f.cluster.Key.DialSession(f.t.Context(), f.cluster.Masters[0].Addr)))
	conn.Send(&pb.ToMaster{Hello: &pb.Hello{Session: f.session}})
	var answer pb.ToClient
	require.NoError(f.t, conn.Receive(&answer))
	f.session = answer.Welcome.Session
	return conn
}

func (f *forgetful) call(request *pb.Request) *pb.Reply {
	conn := f.greet()
	defer conn.Close()
	request.Caller, request.Slot = &pb.Caller{}, uint32(request.Seq)
	conn.Send(&pb.ToMaster{Request: request})
	var answer pb.ToClient
	require.NoError(f.t, conn.Receive(&answer))
	f.greet().Close()
	return answer.Reply
}

func TestAResentChangeSucceedsThoughItsInodeWasFreed(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	f, other := &forgetful{t: t, cluster: c}, connect(t, c, client.Config{})
	create := func(seq uint64, name string, mode uint32, open bool) *pb.Request {
		return &pb.Request{Seq: seq, Op: &pb.Request_Create{Create: &pb.Create{Dir: posix.RootIno, Name: []byte(name), Mode: mode, Open: open}}}
	}
	mkdir, open := create(1, "dir", syscall.S_IFDIR|0o755, false), create(2, "file", syscall.S_IFREG|0o644, true)
	f.call(mkdir)
	ino := f.call(open).Ino
	link := &pb.Request{Seq: 3, Op: &pb.Request_Link{Link: &pb.Link{Ino: ino, Dir: posix.RootIno, Name: []byte("link")}}}
	require.Zero(t, f.call(link).Errno)
	for _, name := range []string{"dir", "link", "file"} {
		require.NoError(t, other.Remove(t.Context(), name))
	}
	look := func(ino uint64) syscall.Errno {
		return syscall.Errno(f.call(&pb.Request{Seq: 4, Op: &pb.Request_Acquire{Acquire: &pb.Acquire{Ino: ino, Peek: true}}}).Errno)
	}
	c.Await("the file is freed", func() bool { return look(ino) == syscall.ESTALE })

	for request, kind := range map[*pb.Request]uint32{mkdir: syscall.S_IFDIR, link: syscall.S_IFREG, open: syscall.S_IFREG} {
		request.Resent = true
		reply := f.call(request)
		require.Zero(t, reply.Errno, "%v", request)
		n := reply.States[len(reply.States)-1].Inode
		require.Equal(t, []any{reply.Ino, kind, uint32(0)}, []any{n.Ino, posix.Type(n), n.Nlink})
		if request == open {
			require.Zero(t, look(reply.Ino), "an open file needs an inode")
		}
	}
	require.Empty(t, must(other.ReadDir(t.Context(), "/")), "a change ran twice")
}

func TestChangesThatAMasterLostAreNeitherPublishedNorSynced(t *testing.T) {
	t.Parallel()
	c, ctx := cluster.Start(t, cluster.Config{}), t.Context()
	cl, master := connect(t, c, client.Config{}), c.Masters[0]
	sync := func(name string) error {
		f := must(cl.OpenFile(ctx, name, os.O_RDONLY, 0))
		defer f.Close()
		return f.Sync()
	}
	for _, name := range []string{"good", "new", "kept"} {
		require.NoError(t, cl.WriteFile(ctx, name, []byte(name), 0o644))
	}
	require.NoError(t, cl.Mkdir(ctx, "dir", 0o755))
	master.Freeze()
	c.Shell(`cp -a --sparse=always "$1" old`, master.DataDir)
	master.Thaw()
	require.NoError(t, cl.WriteFile(ctx, "new", []byte("lost"), 0o644))
	require.NoError(t, cl.Mkdir(ctx, "dir/lost", 0o755))

	master.Kill()
	c.Shell(`rm -r "$1" && mv old "$1"`, master.DataDir)
	master.Start()
	require.ErrorIs(t, cl.Rename(ctx, "new", "good"), syscall.EIO)
	requireContents(t, cl, "good", []byte("good"))
	require.ErrorIs(t, sync("dir"), syscall.EIO)
	require.NoError(t, sync("dir"), "the loss is reported once")
	require.NoError(t, sync("kept"))
	require.NoError(t, cl.Rename(ctx, "kept", "good"))
}
