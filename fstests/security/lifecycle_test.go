package security_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/pb"
)

func states(t *testing.T, c *cluster.Cluster) map[string]string {
	var list []struct{ Name, State string }
	require.NoError(t, json.Unmarshal([]byte(succeed(t, c, "credential", "list", "--json")), &list))
	byName := map[string]string{}
	for _, credential := range list {
		byName[credential.Name] = credential.State
	}
	return byName
}

func requireRefused(t *testing.T, c *cluster.Cluster, keyFile, reason string) {
	t.Helper()
	_, err := dial(t.Context(), c, keyFile)
	require.ErrorContains(t, err, reason)
}

func TestCommands(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	admin := connect(t, c, c.KeyFile)
	for _, dir := range []string{"team", "free", "restricted"} {
		require.NoError(t, admin.Mkdir(t.Context(), dir, 0o755))
	}
	require.NoError(t, admin.Symlink(t.Context(), "/", "link"))
	file := grant(t, c, "team", "--path", "/team/", "--expires", "7d")
	require.Equal(t, fs.FileMode(0o600), must(os.Stat(file)).Mode())
	require.Regexp(t, `team +active +read-write +any +\d{4}-\S+ +/team\n`, succeed(t, c, "credential", "list"))
	require.Regexp(t, `administrative action.* action=CreateCredential credential="cluster key" from=.*team`, c.Masters[0].Log())
	succeed(t, c, "fsck", "--deep")
	require.Regexp(t, `action=Check .*deep`, c.Masters[0].Log())
	const oddDir = "/odd\n\"\x1b\xff"
	require.NoError(t, admin.Mkdir(t.Context(), oddDir, 0o755))
	succeed(t, c, "fsck", oddDir)
	require.Contains(t, c.Masters[0].Log(), fmt.Sprintf("request=%q", `path:"/odd\n\"\x1b\xff"`))

	for reason, args := range map[string][]string{
		"file exists":     {"second", "-o", file},
		"revoke it first": {"team", "-o", "spare.key"},
		"no name":         {"../spare"},
		"no such file":    {"spare", "--path", "/missing"},
		"not a directory": {"spare", "--path", "/link"},
		"must start with": {"spare", "--path", ""},
		"two numbers":     {"spare", "--as", ""},
		"above zero":      {"spare", "--expires", "0s"},
		"the cluster key": {"spare", "--key", file},
	} {
		fail(t, c, reason, append([]string{"credential", "create"}, args...)...)
	}
	require.NoFileExists(t, filepath.Join(c.Dir, "spare.key"))
	require.Equal(t, map[string]string{"team": "active"}, states(t, c))
	fail(t, c, "no credential is named", "credential", "revoke", "spare")
	for _, args := range [][]string{
		{"credential", "revoke", "team"}, {"backup", "stolen"},
		{"master", "--dir", "m", "--listen", c.FreeAddr()}, {"chunkd", "--dir", "c", "--listen", c.FreeAddr()},
	} {
		fail(t, c, `credential "team" is restricted`, append(args, "--key", file)...)
	}

	m, data := c.Mount("key="+file), probe.Noise(2, 6<<20+1)
	probe.Put(t, m.Path("big"), data)
	requireContents(t, admin, "team/big", data)
	require.NoError(t, admin.WriteFile(t.Context(), "team/note", []byte("hello"), 0o644))
	require.Equal(t, "hello", string(probe.Get(t, m.Path("note"))))
	require.Equal(t, "hello", succeed(t, c, "cat", "--key", file, "/note"))

	c.Shell(`export DFS_KEY_FILE=$1; echo x | dfs put - /x; dfs cp /x /y; dfs df; dfs du /; dfs locate /y; dfs checksum /y; dfs rm /x /y`, file)
	require.Contains(t, succeed(t, c, "clients"), "team")

	succeed(t, c, "credential", "revoke", "team")
	c.Await("the mount is cut off", func() bool {
		_, err := os.ReadFile(m.Path("note"))
		return errors.Is(err, fs.ErrPermission)
	})
	require.Contains(t, m.Log(), "was revoked")
	m.Unmount()

	tokensCostNoCalls(t, c)
}

// tokensCostNoCalls runs the same work with the key and with a credential.
func tokensCostNoCalls(t *testing.T, c *cluster.Cluster) {
	work := func(keyFile, dir string) (calls [2]uint64) {
		writer, reader := connect(t, c, keyFile), connect(t, c, keyFile)
		for i := range 20 {
			name, data := fmt.Sprint(dir, "/", i), probe.Noise(byte(i), 1000)
			require.NoError(t, writer.WriteFile(t.Context(), name, data, 0o644))
			requireContents(t, writer, name, data)
		}
		calls[0] = writer.Stats().MasterCalls
		require.NoError(t, writer.Close(t.Context()))
		for _, entry := range must(reader.ReadDir(t.Context(), dir)) {
			must(reader.ReadFile(t.Context(), dir+"/"+entry.Name()))
		}
		calls[1] = reader.Stats().MasterCalls
		return calls
	}
	free, restricted := work(c.KeyFile, "free"), work(grant(t, c, "counted"), "restricted")
	for i := range free {
		require.Less(t, restricted[i], free[i]+10, "no call is made for each file")
	}
}

func TestTokensExpireAndRenew(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, cluster.Config{})
	c.Masters[0].Args = append(c.Masters[0].Args, "--token-life", "2s")
	c.StartServers()
	keyFile := grant(t, c, "team")
	cl, guest := connect(t, c, keyFile), newRogue(t, c, keyFile)
	fragmented := make([]byte, 100_000)
	file := must(cl.Create(t.Context(), "fragmented"))
	for offset := 0; offset < len(fragmented); offset += 5000 {
		copy(fragmented[offset:], "piece")
		must(file.WriteAt([]byte("piece"), int64(offset)))
	}
	require.NoError(t, errors.Join(file.Truncate(int64(len(fragmented))), file.Close()))
	for i := range 20 {
		require.NoError(t, cl.WriteFile(t.Context(), fmt.Sprint(i), probe.Noise(byte(i), 700), 0o644))
	}

	unlinked := must(cl.Open(t.Context(), "fragmented"))
	require.NoError(t, cl.Remove(t.Context(), "fragmented"))

	tokens, blocks := guest.look(inode(t, cl, "19"))
	c.Await("the token expires", func() bool {
		_, err := guest.read(blocks[0], tokens[0].Start, tokens[0].End, &tokens[0])
		return errors.Is(err, packet.Denied)
	})
	before := cl.Stats().MasterCalls
	for i := range 20 {
		requireContents(t, cl, fmt.Sprint(i), probe.Noise(byte(i), 700))
	}
	require.Less(t, cl.Stats().MasterCalls-before, uint64(10), "one listing renews a directory")
	probe.SameBytes(t, fragmented, must(io.ReadAll(unlinked)))
}

// holdOn has a client hold a file, a connection for reading and a pipeline. It
// returns a function that waits until all of them have ended.
func holdOn(t *testing.T, c *cluster.Cluster, keyFile string) (awaitEnd func()) {
	cl, guest, name := connect(t, c, keyFile), newRogue(t, c, keyFile).awaitAdmission(c), filepath.Base(keyFile)
	require.NoError(t, cl.WriteFile(t.Context(), name, []byte("x"), 0o644))
	tokens, blocks := guest.look(inode(t, cl, name))
	must(guest.read(blocks[0], tokens[0].Start, tokens[0].End, &tokens[0]))
	block := must(guest.allocate(packet.MaxData))
	pipe, bad := guest.chunkds.OpenPipeline(t.Context(), packet.OpenOf(block), packet.ParseToken(block.Token))
	require.Nil(t, bad)
	return func() {
		c.Await("calls fail", func() bool {
			_, err := cl.ReadFile(t.Context(), name)
			return errors.Is(err, fs.ErrPermission)
		})
		c.Await("the pipeline is closed", func() bool { return pipe.Send(packet.AppendHeartbeat) != nil })
		pipe.Close()
		// Each chunkd hears of it with a heartbeat of its own.
		c.Await("reads fail", func() bool {
			_, err := guest.read(blocks[0], tokens[0].Start, tokens[0].End, &tokens[0])
			return err != nil
		})
	}
}

func TestRevocationLasts(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{Masters: 3, LeaseTerm: 4 * time.Second})
	revoked, kept := grant(t, c, "revoked"), connect(t, c, grant(t, c, "kept"))
	awaitEnd := holdOn(t, c, revoked)
	data := probe.Noise(3, 100_000)
	require.NoError(t, kept.WriteFile(t.Context(), "kept", data, 0o644))
	brief := grant(t, c, "brief", "--expires", "1s")
	succeed(t, c, "credential", "revoke", "revoked")
	awaitEnd()

	c.Leader().Kill()
	requireContents(t, kept, "kept", data)
	require.NoError(t, kept.WriteFile(t.Context(), "later", data, 0o644))
	requireRefused(t, c, revoked, "was revoked")
	c.Await("its second is over", func() bool { return states(t, c)["brief"] == "expired" })
	requireRefused(t, c, brief, "has expired")
	require.Equal(t, map[string]string{"revoked": "revoked", "brief": "expired", "kept": "active"}, states(t, c))
	fail(t, c, "for good", "credential", "resume", "revoked")

	succeed(t, c, "credential", "create", "revoked", "-o", "again.key")
	requireRefused(t, c, revoked, "not on the cluster's list")
}

// A chunkd that hears no master cannot learn of a revocation, so it serves no credential.
func TestChunkdsNeedNews(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{LeaseTerm: 3 * time.Second})
	keyFile := grant(t, c, "team")
	cl, guest := connect(t, c, keyFile), newRogue(t, c, keyFile)
	require.NoError(t, cl.WriteFile(t.Context(), "file", []byte("x"), 0o644))
	tokens, blocks := guest.look(inode(t, cl, "file"))
	c.Masters[0].Freeze()
	c.Await("the chunkd hangs up", func() bool {
		_, err := guest.read(blocks[0], tokens[0].Start, tokens[0].End, &tokens[0])
		return err != nil
	})
	c.Masters[0].Thaw()
	requireContents(t, cl, "file", []byte("x"))
}

func TestRestoreAndNewKey(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{LeaseTerm: 2 * time.Second})
	stolen, kept := grant(t, c, "stolen"), grant(t, c, "kept")
	use := func(keyFile string, work func(*client.Client)) {
		cl := must(dial(t.Context(), c, keyFile))
		work(cl)
		require.NoError(t, cl.Close(t.Context()))
	}
	read := func(cl *client.Client) { requireContents(t, cl, "file", []byte("data")) }
	use(kept, func(cl *client.Client) { require.NoError(t, cl.WriteFile(t.Context(), "file", []byte("data"), 0o644)) })
	succeed(t, c, "backup", "backup")
	succeed(t, c, "credential", "revoke", "stolen")

	master := c.Masters[0]
	master.Stop()
	require.NoError(t, os.RemoveAll(master.DataDir))
	succeed(t, c, "restore", "backup", "--dir", master.DataDir)
	master.Start()
	requireRefused(t, c, stolen, "suspended since a restore")
	succeed(t, c, "credential", "resume", "kept")
	require.Equal(t, map[string]string{"stolen": "suspended", "kept": "active"}, states(t, c))
	use(kept, read)

	// The steps of docs/security.md.
	oldKey := c.KeyFile + ".old"
	succeed(t, c, "keygen", c.KeyFile+".new")
	for _, p := range c.Servers() {
		p.Stop()
	}
	require.NoError(t, errors.Join(os.Rename(c.KeyFile, oldKey), os.Rename(c.KeyFile+".new", c.KeyFile)))
	c.Key = must(trust.LoadKey(c.KeyFile))
	c.StartServers()
	c.AwaitStatus("no block is missing", func(s *pb.ClusterStatus) bool { return s.MissingBlocks == 0 })
	requireRefused(t, c, oldKey, "different cluster key")
	requireRefused(t, c, kept, "different cluster key")
	require.Equal(t, map[string]string{"stolen": "old-key", "kept": "old-key"}, states(t, c))
	require.NoError(t, os.Remove(kept))
	use(grant(t, c, "kept"), read)
	use(c.KeyFile, read)
}
