package scope_test

import (
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/pb"
)

func (s *site) succeed(args ...string) string {
	s.t.Helper()
	result := s.Dfs(args...)
	require.Zero(s.t, result.Code, "%v: %s%s", args, result.Stdout, result.Stderr)
	return result.Stdout
}

func (s *site) fail(cause string, args ...string) {
	s.t.Helper()
	result := s.Dfs(args...)
	require.Equal(s.t, 1, result.Code, args)
	require.Contains(s.t, result.Stderr, cause)
}

// usage returns the bytes and files.
func (s *site) usage(dir string) [2]uint64 {
	q, ok, err := s.admin.Quota(s.t.Context(), dir)
	require.NoError(s.t, err)
	require.True(s.t, ok)
	return [2]uint64{q.Bytes, q.Files}
}

func TestQuotaThroughAMount(t *testing.T) {
	t.Parallel()
	s := start(t, cluster.Config{})
	s.mkdir("/team/inner", 0o777)
	s.succeed("quota", "set", "/team/", "--bytes", "3 MiB", "--files", "5")
	s.SetQuota(&pb.QuotaChange{Path: []byte("/team/inner"), MaxBytes: new(uint64(mib))})
	// A timer may commit the start of a large write, so not even that must fit.
	const room, size = 4096, 3*mib - 4096
	m, data := s.MountSubtree("/team"), probe.Noise(1, size)
	probe.Put(t, m.Path("kept"), data)

	var space unix.Statfs_t
	s.Await("statfs has a new answer", func() bool {
		require.NoError(t, unix.Statfs(m.Dir, &space))
		return space.Bfree < space.Blocks
	})
	require.Equal(t, []uint64{3 * mib, room, room, 5, 3}, []uint64{space.Blocks * 4096, space.Bfree * 4096, space.Bavail * 4096, space.Files, space.Ffree})

	require.ErrorIs(t, os.WriteFile(m.Path("big"), data, 0o644), syscall.EDQUOT)
	file := probe.Open(t, m.Path("kept"), os.O_WRONLY|os.O_APPEND)
	_, _ = file.Write(data) // the refusal may come now, or with the close
	require.ErrorIs(t, file.Close(), syscall.EDQUOT)
	probe.SameBytes(t, data, probe.Get(t, m.Path("kept")))

	require.ErrorIs(t, os.Rename(m.Path("kept"), m.Path("inner/kept")), syscall.EDQUOT)
	require.ErrorIs(t, os.Link(m.Path("kept"), m.Path("inner/kept")), syscall.EDQUOT)
	require.NoError(t, os.Link(m.Path("kept"), m.Path("twin")))
	require.NoError(t, os.Truncate(m.Path("big"), 1<<40))
	require.Equal(t, [2]uint64{size, 3}, s.usage("/team"), "links and holes are free")
	clone := probe.Open(t, m.Path("clone"), os.O_WRONLY|os.O_CREATE)
	_, err := unix.CopyFileRange(probe.Fd(probe.Open(t, m.Path("kept"), os.O_RDONLY)), nil, probe.Fd(clone), nil, 2*mib, 0)
	require.ErrorIs(t, err, syscall.EDQUOT)
	require.NoError(t, os.Symlink("kept", m.Path("fifth")))
	require.ErrorIs(t, os.Mkdir(m.Path("sixth"), 0o755), syscall.EDQUOT)

	require.Regexp(t, `3.0 MiB +1.0 KiB +5 +5 +over +/team\n`, s.succeed("quota", "set", "/team", "--bytes", "1k"))
	require.NoError(t, os.Rename(m.Path("kept"), m.Path("renamed")))
	for _, name := range []string{"renamed", "twin", "fifth"} {
		require.NoError(t, os.Remove(m.Path(name)))
	}
	probe.Put(t, m.Path("small"), data[:1024])
}

func TestQuotaCommands(t *testing.T) {
	t.Parallel()
	s := start(t, cluster.Config{})
	ctx := t.Context()
	s.mkdir("/a/b", 0o777)
	s.put("/a/b/file", 0o644)
	s.fail("missing --bytes or --files", "quota", "set", "/a")
	s.fail("whole number", "quota", "set", "/a", "--files", "-1")
	s.fail(`"/nowhere": no such file`, "quota", "set", "/nowhere", "--files", "1")
	s.fail("not a directory", "quota", "set", "/a/b/file", "--files", "1")
	s.fail("has no quota", "quota", "get", "/a")
	const report = `{"path": "%s", "bytes": 9, "max_bytes": null, "files": 1, "max_files": 7, "counting": false}`
	require.JSONEq(t, fmt.Sprintf(report, "/a/b"), s.succeed("quota", "set", "/a/b", "--files", "7", "--bytes", "None", "--json"))
	require.NoError(t, s.admin.Rename(ctx, "/a", "/moved"))

	s.succeed("backup", "meta")
	s.succeed("quota", "clear", "/moved/b")
	require.JSONEq(t, "[]", s.succeed("quota", "list", "--json"))
	require.NoError(t, s.admin.Close(ctx))
	s.Masters[0].Kill()
	require.NoError(t, os.RemoveAll(s.Masters[0].DataDir))
	s.succeed("restore", "meta", "--dir", s.Masters[0].DataDir)
	s.StartServers()
	var list []json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(s.succeed("quota", "list", "--json")), &list))
	require.Len(t, list, 1)
	require.JSONEq(t, fmt.Sprintf(report, "/moved/b"), string(list[0]))
}

func TestQuotaOnALiveTreeOutlastsTheMaster(t *testing.T) {
	t.Parallel()
	const writers, each = 8, 150
	s := start(t, cluster.Config{})
	ctx := t.Context()
	churn := func(round string) *sync.WaitGroup {
		var group sync.WaitGroup
		for writer := range writers {
			group.Go(func() {
				dir := fmt.Sprint("/tree/", round, writer)
				assert.NoError(t, s.admin.MkdirAll(ctx, dir+".new", 0o777))
				for i := range each {
					assert.NoError(t, s.admin.Symlink(ctx, "x", fmt.Sprint(dir, ".new/", i)))
				}
				assert.NoError(t, s.admin.WriteFile(ctx, dir+".new/file", make([]byte, 10), 0o644))
				assert.NoError(t, s.admin.Rename(ctx, dir+".new", dir))
			})
		}
		return &group
	}
	churn("old").Wait()
	live := churn("new")
	s.SetQuota(&pb.QuotaChange{Path: []byte("/tree")})
	s.Masters[0].Restart()
	live.Wait()
	all := [2]uint64{2 * writers * 10, 2 * writers * (each + 2)}
	require.Equal(t, all, s.usage("/tree"))

	s.mkdir("/target", 0o777)
	s.SetQuota(&pb.QuotaChange{Path: []byte("/target"), MaxFiles: &all[1]})
	require.ErrorIs(t, s.admin.Rename(ctx, "/tree", "/target/tree"), syscall.EDQUOT)
	s.SetQuota(&pb.QuotaChange{Path: []byte("/target"), MaxFiles: new(all[1] + 1)})
	require.NoError(t, s.admin.Rename(ctx, "/tree", "/target/tree"))
	require.Equal(t, [2]uint64{all[0], all[1] + 1}, s.usage("/target"))
	require.Equal(t, all, s.usage("/target/tree"))
	s.succeed("fsck")
}

// An open file counts without its name, and stays in reach without its directories.
func TestDeletedOpenFile(t *testing.T) {
	t.Parallel()
	s := start(t, cluster.Config{})
	ctx := t.Context()
	_, keyFile := s.Credential(trust.Credential{Name: "team", Root: s.mkdir("/team", 0o777), User: alice})
	s.SetQuota(&pb.QuotaChange{Path: []byte("/team"), MaxBytes: new(uint64(10))})
	c := s.connect(client.Config{KeyFile: keyFile})
	require.NoError(t, c.MkdirAll(ctx, "/a/b", 0o755))
	file := must(c.Create(ctx, "/a/b/file"))
	must(file.Write([]byte("12345678")))
	require.NoError(t, file.Sync())
	dir := s.ino("/team/a")
	require.NoError(t, c.RemoveAll(ctx, "/a"))
	s.Await("the open file counts again", func() bool { return s.usage("/team") == [2]uint64{8, 1} })
	onlooker := s.open(t, s.Key, &pb.Hello{})
	s.Await("its directories are freed", func() bool { return onlooker.send(requestOf(&pb.StatFS{Dir: dir})).Errno != 0 })
	require.ErrorIs(t, c.WriteFile(ctx, "/next", []byte("123"), 0o644), syscall.EDQUOT)

	must(file.Write([]byte("9")))
	require.NoError(t, file.Close())
	s.Await("the closed file is free", func() bool { return c.WriteFile(ctx, "/next", []byte("1234567890"), 0o644) == nil })
}
