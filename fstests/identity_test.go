package fstests_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/internal/trust"
)

func TestOrdinaryUserOwnsWhatTheCredentialsUserDoes(t *testing.T) {
	probe.NeedRoot(t)
	c := cluster.Start(t, cluster.Config{})
	openFuseToAll(t, c)
	root := c.Mount()
	c.Shell(`mkdir -m 700 "$1/home"; chown 7001:7002 "$1/home"`, root.Dir)
	_, key := c.Credential(trust.Credential{Name: "laptop", Root: probe.Stat(t, root.Path("home")).Ino, User: &trust.User{UID: 7001, GID: 7002}})
	c.Shell(`mkdir mnt; touch detached.log; chown 65534 mnt detached.log "$1"`, key)
	c.Shell(asNobody+`dfs mount "$DFS_MASTER:/" "$PWD/mnt" -o "$1"`, "key="+key+","+logOption(c))
	require.Equal(t, "65534:65534\n",
		c.Shell(asNobody+`sh -ec 'echo mine >mnt/f; chmod 600 mnt/f; chgrp 65534 mnt/f; echo more >>mnt/f; stat -c %u:%g mnt/f'`))
	require.Equal(t, "7001:7002 600 10\n", c.Shell(`stat -c '%u:%g %a %s' "$1"`, root.Path("home", "f")))
	c.Shell(asNobody + `fusermount3 -u mnt`)
	awaitNoDaemon(c)
}
