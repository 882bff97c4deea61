// Package snapshots_test tests snapshots through mounts, commands and the library.
package snapshots_test

import (
	"context"
	"encoding/json"
	"flag"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them than there are cores run at once.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	cluster.Main(m)
}

// sample makes a tree with one of everything in the current directory.
const sample = `
mkdir -p d/sub empty; echo one > d/file; ln d/file d/sub/twin; ln -s file d/link; mkfifo fifo
head -c 3000000 /dev/urandom > big; truncate -s 1M sparse; echo tail >> sparse
for i in $(seq 0 20); do echo $i | dd of=scattered bs=100 seek=$i conv=notrunc status=none; done
echo secret > private; chown 7001:7001 private; chmod 600 private; echo run > tool; chmod 4755 tool
setfattr -n user.colour -v red d/file; setfacl -m u:7002:rx,d:u:7002:r d/sub; chmod 555 empty
`

// ruin changes that tree in every way.
const ruin = `
echo two > d/file; rm d/sub/twin d/link fifo; ln -s elsewhere d/link; rmdir empty; echo new > empty
echo X | dd of=big bs=1000 seek=7 conv=notrunc status=none; echo X | dd of=sparse conv=notrunc status=none
truncate -s 500 scattered; chmod 666 private; mv tool d/moved; mkdir -p extra/deep; echo extra > extra/deep/file
setfattr -n user.colour -v blue d/file; setfattr -n user.more -v x big; setfacl -b d/sub
`

// describe defines a shell function that prints all that a snapshot keeps of a tree.
const describe = `describe() { (cd "$1"
find . -printf '%p %y %m %U:%G %n %T@ %l\n' | sort; find . -type f | sort | xargs -r cksum
find . | sort | xargs getfattr -hd -m - -e hex) }
`

func succeed(t *testing.T, c *cluster.Cluster, args ...string) string {
	t.Helper()
	result := c.Dfs(args...)
	require.Zero(t, result.Code, "dfs %q: %s%s", args, result.Stdout, result.Stderr)
	return result.Stdout
}

func refuse(t *testing.T, c *cluster.Cluster, message string, args ...string) {
	t.Helper()
	result := c.Dfs(args...)
	require.Equal(t, 1, result.Code, "dfs %q", args)
	require.Contains(t, result.Stderr, message)
}

func listed(t *testing.T, c *cluster.Cluster, flags ...string) (names []string) {
	var list []struct{ Name string }
	require.NoError(t, json.Unmarshal([]byte(succeed(t, c, append([]string{"snapshot", "list", "--json"}, flags...)...)), &list))
	for _, s := range list {
		names = append(names, s.Name)
	}
	return names
}

func connect(t *testing.T, c *cluster.Cluster, user probe.User) *client.Client {
	cl, err := client.Connect(t.Context(), client.Config{
		Masters: c.MasterList(), KeyFile: c.KeyFile, User: &client.User{UID: uint32(user.UID), GID: uint32(user.GID)},
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cl.Close(context.WithoutCancel(t.Context()))) })
	return cl
}
