// Package security_test tests restricted credentials against real daemons, also with
// a client that skips its own checks.
package security_test

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/client/session"
	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/packet/link"
	"github.com/dfs/dfs/proto/pb"
)

func TestMain(m *testing.M) { cluster.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// succeed runs a command, and returns its output.
func succeed(t *testing.T, c *cluster.Cluster, args ...string) string {
	t.Helper()
	result := c.Dfs(args...)
	require.Zero(t, result.Code, result.Stderr)
	return result.Stdout
}

func fail(t *testing.T, c *cluster.Cluster, reason string, args ...string) {
	t.Helper()
	result := c.Dfs(args...)
	require.NotZero(t, result.Code, "%q", args)
	require.Contains(t, result.Stderr, reason)
}

// grant makes a credential, and returns its file.
func grant(t *testing.T, c *cluster.Cluster, name string, flags ...string) string {
	t.Helper()
	require.Equal(t, name+".key\n", succeed(t, c, append([]string{"credential", "create", name}, flags...)...))
	return filepath.Join(c.Dir, name+".key")
}

func dial(ctx context.Context, c *cluster.Cluster, keyFile string) (*client.Client, error) {
	log, _ := test.NewNullLogger()
	return client.Connect(ctx, client.Config{Masters: c.MasterList(), KeyFile: keyFile, User: &client.User{}, Log: log})
}

func connect(t *testing.T, c *cluster.Cluster, keyFile string) *client.Client {
	t.Helper()
	cl, err := dial(t.Context(), c, keyFile)
	require.NoError(t, err)
	t.Cleanup(func() { _ = cl.Close(t.Context()) }) // Nothing is buffered, or the test has lost it on purpose.
	return cl
}

func inode(t *testing.T, cl *client.Client, name string) uint64 {
	return must(cl.Stat(t.Context(), name)).Sys().(*vfs.Attr).Ino
}

func requireContents(t *testing.T, cl *client.Client, name string, want []byte) {
	t.Helper()
	got, err := cl.ReadFile(t.Context(), name)
	require.NoError(t, err)
	probe.SameBytes(t, want, got)
}

// rogue sends masters and chunkds whatever a test wants.
type rogue struct {
	ctx     context.Context
	key     *trust.Key
	session *session.Session
	chunkds *link.Pool
}

func newRogue(t *testing.T, c *cluster.Cluster, keyFile string) *rogue {
	log, _ := test.NewNullLogger()
	r := &rogue{ctx: t.Context(), key: must(trust.LoadKey(keyFile))}
	r.chunkds = link.NewPool(r.key)
	r.session = session.New(session.Config{Masters: c.MasterAddrs(), Key: r.key, Log: log}, r)
	require.NoError(t, r.session.Open(t.Context()))
	t.Cleanup(r.chunkds.Close)
	t.Cleanup(r.session.Close)
	return r
}

// awaitAdmission returns once every chunkd has heard of the credential. One that has
// not hangs up, and does not get as far as to ask for a token.
func (r *rogue) awaitAdmission(c *cluster.Cluster) *rogue {
	for _, node := range c.Status().Nodes {
		c.Await("the chunkd knows the credential", func() bool {
			_, err := r.read(&pb.Block{Id: 1, Replicas: []*pb.Location{{Node: node.Id, Address: node.Address}}}, 0, 1, nil)
			return errors.Is(err, packet.Denied)
		})
	}
	return r
}

func (r *rogue) Recall(recall *pb.Recall) {
	r.session.Return(&pb.Return{Ino: recall.Ino, Stamp: recall.Stamp}, true)
}
func (*rogue) Suspend() []*pb.Claim            { return nil }
func (*rogue) Resume([]*pb.Claim, *pb.Welcome) {}

func (r *rogue) call(request *pb.Request) (*pb.Reply, error) {
	request.Caller = &pb.Caller{Checked: true}
	return r.session.Do(r.ctx, &session.Call{Request: request, Receive: func(*pb.Reply, error) {}})
}

// look returns the tokens that come with a file, and the blocks that they are for.
func (r *rogue) look(ino uint64) (tokens []packet.Token, blocks []*pb.Block) {
	reply := must(r.call(&pb.Request{Op: &pb.Request_Acquire{Acquire: &pb.Acquire{Ino: ino}}}))
	for encoded := range slices.Chunk(reply.Tokens, packet.TokenSize) {
		tokens = append(tokens, packet.ParseToken(encoded))
	}
	return tokens, reply.Blocks
}

func (r *rogue) allocate(size uint64) (*pb.Block, error) {
	reply, err := r.call(&pb.Request{Op: &pb.Request_AllocateBlock{AllocateBlock: &pb.AllocateBlock{Replication: 3, Size: size}}})
	if err != nil {
		return nil, err
	}
	return reply.Blocks[0], nil
}

// read asks the first replica for any bytes with any token.
func (r *rogue) read(block *pb.Block, start, end uint64, token *packet.Token) ([]byte, error) {
	wanted := link.Range{Block: block.Id, Offset: start, Buf: make([]byte, end-start), Token: token}
	misses, err := r.chunkds.Read(r.ctx, block.Replicas[0], []link.Range{wanted}, link.Limit(cluster.Patience))
	if len(misses) > 0 {
		err = misses[0].Status
	}
	return wanted.Buf, err
}
