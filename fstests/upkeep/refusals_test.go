package upkeep_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/network"
	"github.com/dfs/dfs/fstests/probe"
)

func TestDoubtfulDirectoriesAreRefusedAndUntouched(t *testing.T) {
	s := start(t, cluster.Config{})
	s.put(100*kib, "f")
	s.closedReplicas()
	refuse := func(message, kind, dir, addr string) {
		t.Helper()
		const describe = `find "$1" -type f -exec cksum {} + | sort`
		before := s.Shell(describe, dir+"/")
		s.refuse(message, kind, "--dir", dir, "--listen", addr)
		require.Equal(t, before, s.Shell(describe, dir+"/"))
	}
	s.Chunkds[0].Stop()
	s.Shell(`cp -a chunkd0 copy`)
	s.StartServers()
	s.refuse("is a copy", "chunkd", "--dir", "copy", "--listen", s.FreeAddr())

	s.Chunkds[0].Stop()
	s.Shell(`mv chunkd0 unmounted; mkdir chunkd0`)
	refuse("failed to mount", "chunkd", "chunkd0", s.Chunkds[0].Addr)

	s.Masters[0].Stop()
	s.Shell(`rmdir chunkd0; mv unmounted chunkd0; sed -i 's/"version":1/"version":2/' {chunkd0,master0}/dfs.json`)
	refuse("format version 2", "chunkd", "chunkd0", s.FreeAddr())
	refuse("format version 2", "master", "master0", s.FreeAddr())

	s.Shell(`sed -i 's/"version":2/"version":1/' {chunkd0,master0}/dfs.json`)
	s.StartServers()
	s.awaitHealth()
}

func TestAChunkdOnLoopbackIsExplainedToAClientElsewhere(t *testing.T) {
	probe.NeedRoot(t)
	s, hosts := prepare(t, cluster.Config{}), network.New(t, 2).Hosts
	hosts[0].Run(t, func() {
		s.NewProcess("master", "master", "--dir", "m", "--listen", ":7400").Start()
		s.NewProcess("chunkd", "chunkd", "--dir", "c", "--listen", "127.0.0.1:7410", "--master", "127.0.0.1").Start()
		s.Shell(`echo hello | dfs put --master 127.0.0.1 --replication 1 - /near`)
	})
	hosts[1].Run(t, func() {
		for _, command := range [][]string{{"cat", "/near"}, {"put", "--replication", "1", s.KeyFile, "/far"}} {
			s.refuse("127.0.0.1:7410", append(command, "--master", hosts[0].Addr)...)
			s.refuse("--advertise", append(command, "--master", hosts[0].Addr)...)
		}
	})
}
