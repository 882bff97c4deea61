package scope_test

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/pb"
)

func TestMountAsOneUser(t *testing.T) {
	probe.NeedRoot(t)
	t.Parallel()
	s := start(t, cluster.Config{})
	_, keyFile := s.Credential(trust.Credential{Name: "alice", Path: "/teams/a", Root: s.mkdir("/teams/a", 0o777), User: alice})
	s.put("/teams/a/secret", 0o600)
	s.put("/teams/a/public", 0o644)
	s.put("/teams/a/common", 0o666)
	m := s.MountSubtree("/teams/a", "key="+keyFile)

	// Local root is only the credential's user, and hears so at the call.
	require.ErrorIs(t, probe.Root.Open(m.Path("secret"), os.O_RDONLY), syscall.EACCES)
	require.ErrorIs(t, probe.Root.Open(m.Path("public"), os.O_WRONLY), syscall.EACCES)
	file := probe.Open(t, m.Path("own"), os.O_RDWR|os.O_CREATE)
	probe.WriteAt(t, file, "kept", 0)
	require.ErrorIs(t, file.Chown(0, 0), syscall.EPERM)
	require.NoError(t, file.Chmod(0o400))
	require.Equal(t, "kept", string(must(s.admin.ReadFile(t.Context(), "/teams/a/own")))) // which recalls the lease
	probe.WriteAt(t, file, "!", 4)
	require.NoError(t, file.Close())
	require.Equal(t, alice.UID, probe.Stat(t, m.Path("own")).Uid)
	require.NoError(t, unix.Flock(probe.Fd(probe.Open(t, m.Path("public"), os.O_RDONLY)), unix.LOCK_EX))
	s.Shell(`cd "$1"; echo more >>common; touch common; truncate -s 2 common; ! touch -d 2001-01-01 common
		git init -q repo; cd repo; cp ../public .; git -c safe.directory='*' add .`, m.Dir)

	// Other local users get no more than the modes give them.
	require.ErrorIs(t, probe.Bob.Open(m.Path("own"), os.O_RDONLY), syscall.EACCES)
	require.NoError(t, probe.Alice.Open(m.Path("own"), os.O_RDONLY))
	require.NoError(t, probe.Bob.Do(func() error { return unix.Mknod(m.Path("program"), unix.S_IFREG|0o6755, 0) }))
	require.Zero(t, probe.Stat(t, m.Path("program")).Mode&0o6000)

	c := s.connect(client.Config{KeyFile: keyFile, User: new(client.User)})
	_, err := c.ReadFile(t.Context(), "/../secret")
	require.ErrorIs(t, err, syscall.EACCES)
	require.Equal(t, "kept!", string(must(c.ReadFile(t.Context(), "/own"))))
}

func TestReadOnlyClientYieldsToWriters(t *testing.T) {
	t.Parallel()
	s := start(t, cluster.Config{LeaseTerm: 3 * time.Second})
	key, keyFile := s.Credential(trust.Credential{Name: "reader", ReadOnly: true})
	ino := s.put("/file", 0o666)
	m := s.Mount("key=" + keyFile)
	require.Contains(t, s.MountsUnder(m.Dir)[0].Options, "ro,")
	_, err := s.connect(client.Config{KeyFile: keyFile}).Append(t.Context(), "/file")
	require.ErrorIs(t, err, syscall.EROFS)

	file := probe.Open(t, m.Path("file"), os.O_RDONLY)
	require.NoError(t, unix.Flock(probe.Fd(file), unix.LOCK_EX))
	s.open(t, key, &pb.Hello{}).do(&pb.SetLock{Ino: ino, Lock: shared})
	writer, flock := s.open(t, s.Key, &pb.Hello{}), &pb.SetLock{Ino: ino, Lock: &pb.Lock{Type: pb.Lock_EXCLUSIVE, Flock: true, End: 100}}
	writer.refuse(syscall.EAGAIN, flock)
	writer.do(&pb.SetLock{Ino: ino, Lock: exclusive, Wait: true})
	s.Await("a writer that only tries gets its lock too", func() bool { return writer.send(requestOf(flock)).Errno == 0 })
	s.Await("the reader hears of the loss", func() bool {
		_, err := file.ReadAt(make([]byte, 1), 0)
		return err != nil
	})
}
