// Package scope_test checks restricted credentials and quotas against real daemons.
package scope_test

import (
	"context"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/proto/stream"
)

func TestMain(m *testing.M) { cluster.Main(m) }

const mib = 1 << 20

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// site is a cluster, with a client that has the key.
type site struct {
	*cluster.Cluster
	t     testing.TB
	admin *client.Client
}

func start(t testing.TB, config cluster.Config) *site {
	s := &site{Cluster: cluster.Start(t, config), t: t}
	s.admin = s.connect(client.Config{KeyFile: s.KeyFile, User: new(client.User), Umask: new(os.FileMode)})
	return s
}

func (s *site) connect(config client.Config) *client.Client {
	config.Masters = s.MasterList()
	config.Log, _ = test.NewNullLogger()
	c, err := client.Connect(s.t.Context(), config)
	require.NoError(s.t, err)
	s.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), cluster.Patience)
		defer cancel()
		_ = c.Close(ctx) // some tests leave it with refused bytes
	})
	return c
}

func (s *site) ino(path string) uint64 {
	return must(s.admin.Lstat(s.t.Context(), path)).Sys().(*client.Attr).Ino
}

func (s *site) mkdir(path string, mode os.FileMode) uint64 {
	require.NoError(s.t, s.admin.MkdirAll(s.t.Context(), path, mode))
	return s.ino(path)
}

// put makes a file of root's that holds its own path.
func (s *site) put(path string, mode os.FileMode) uint64 {
	require.NoError(s.t, s.admin.WriteFile(s.t.Context(), path, []byte(path), mode))
	return s.ino(path)
}

func (s *site) requireUntouched(t *testing.T, path string) {
	t.Helper()
	require.Equal(t, path, string(must(s.admin.ReadFile(t.Context(), path))))
}

// bare is a session that sends what it is told to, with none of a client's checks.
// It keeps itself alive, and answers recalls.
type bare struct {
	t       *testing.T
	conn    *stream.Conn
	welcome *pb.Welcome
	replies chan *pb.Reply
	seq     uint64
}

func (s *site) open(t *testing.T, key *trust.Key, hello *pb.Hello) *bare {
	b := &bare{t: t, conn: stream.New(must(key.DialSession(t.Context(), s.Masters[0].Addr))), replies: make(chan *pb.Reply, 16)}
	t.Cleanup(func() {
		b.conn.Send(&pb.ToMaster{Goodbye: true})
		for range b.replies {
		}
		b.conn.Close()
	})
	b.conn.Send(&pb.ToMaster{Hello: hello})
	var first pb.ToClient
	err := b.conn.Receive(&first)
	go b.receive()
	require.NoError(t, err)
	require.NotNil(t, first.Welcome)
	b.welcome = first.Welcome
	go func() {
		for t.Context().Err() == nil {
			b.conn.Send(&pb.ToMaster{Heartbeat: 1})
			time.Sleep(100 * time.Millisecond)
		}
	}()
	return b
}

func (b *bare) receive() {
	defer close(b.replies)
	for message := new(pb.ToClient); b.conn.Receive(message) == nil; message = new(pb.ToClient) {
		if r := message.Recall; r != nil {
			b.conn.Send(&pb.ToMaster{Returns: []*pb.Return{{Ino: r.Ino, Stamp: r.Stamp}}})
		} else if message.Reply != nil {
			b.replies <- message.Reply
		}
	}
}

// resume is a hello for the same session.
func (b *bare) resume(claims ...*pb.Claim) *pb.Hello {
	return &pb.Hello{Session: b.welcome.Session, Lapses: b.welcome.Lapses, Claims: claims}
}

// send always says that it is root, and that a kernel has checked the request.
func (b *bare) send(request *pb.Request) *pb.Reply {
	b.t.Helper()
	if !request.Resent {
		b.seq++
		request.Seq, request.Slot = b.seq, uint32(b.seq)
	}
	request.Caller = &pb.Caller{Checked: true}
	b.conn.Send(&pb.ToMaster{Request: request})
	reply := <-b.replies
	require.NotNil(b.t, reply, "the master hung up on %v", request)
	return reply
}

func (b *bare) do(op proto.Message) *pb.Reply {
	b.t.Helper()
	reply := b.send(requestOf(op))
	require.Zero(b.t, reply.Errno, "%T %v: %v", op, op, syscall.Errno(reply.Errno))
	return reply
}

func (b *bare) refuse(want syscall.Errno, ops ...proto.Message) {
	b.t.Helper()
	for _, op := range ops {
		reply := b.send(requestOf(op))
		require.Equal(b.t, want.Error(), syscall.Errno(reply.Errno).Error(), "%T %v", op, op)
		require.Empty(b.t, reply.States)
	}
}

// requestOf puts an operation in the field that has its type.
func requestOf(op proto.Message) *pb.Request {
	request, message := new(pb.Request), op.ProtoReflect()
	fields := request.ProtoReflect().Descriptor().Oneofs().ByName("op").Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); field.Message() == message.Descriptor() {
			request.ProtoReflect().Set(field, protoreflect.ValueOfMessage(message))
		}
	}
	return request
}

func stateOf(reply *pb.Reply, ino uint64) *pb.Inode {
	for _, state := range reply.States {
		if state.Inode.Ino == ino {
			return state.Inode
		}
	}
	return nil
}
