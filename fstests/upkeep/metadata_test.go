package upkeep_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/proto/pb"
)

// loseMaster stops the master and empties its directory.
func (s *site) loseMaster() *cluster.Process {
	s.Masters[0].Kill()
	require.NoError(s.t, os.RemoveAll(s.Masters[0].DataDir))
	return s.Masters[0]
}

func (s *site) requireStored(data []byte) {
	s.t.Helper()
	for _, chunkd := range s.Chunkds {
		require.True(s.t, chunkd.Holds(data[:64]), "%s lost a replica", chunkd.Name)
	}
}

func TestRestoreBringsFilesBack(t *testing.T) {
	s := start(t, cluster.Config{})
	s.put(100*kib, numbered("f", 20)...)
	s.succeed("backup", "meta")
	s.refuse("in use", "restore", "meta", "--dir", s.Masters[0].DataDir)

	master := s.loseMaster()
	s.Shell("head -c -10 meta > torn")
	require.Equal(t, 1, s.Dfs("restore", "torn", "--dir", master.DataDir).Code)
	s.succeed("restore", "meta", "--dir", master.DataDir)
	s.refuse("already holds", "restore", "meta", "--dir", master.DataDir)
	s.StartServers()
	s.requireFiles()
	s.succeed("fsck", "--deep")
	s.Shell("dfs backup - | dfs restore - --dir piped")
}

func TestFailedBackupKeepsTheOldOne(t *testing.T) {
	s := start(t, cluster.Config{})
	s.succeed("backup", "meta")
	before := s.Shell("ls -A; cksum meta")
	s.Masters[0].Kill()
	s.refuse("no leading master", "backup", "meta", "--timeout", "200ms")
	require.Equal(t, before, s.Shell("ls -A; cksum meta"))
}

func TestOldMetadataDeletesNothing(t *testing.T) {
	s := start(t, cluster.Config{})
	s.put(100*kib, "old")
	s.succeed("backup", "meta")
	s.Masters[0].Restart() // The chunkds register anew, and so learn of newer metadata.
	s.awaitReports()
	s.put(100*kib, "new")
	s.succeed("backup", "newest")

	s.succeed("restore", "meta", "--dir", s.loseMaster().DataDir)
	s.StartServers()
	s.AwaitStatus("the new block is reported and kept", func(status *pb.ClusterStatus) bool {
		return !slices.ContainsFunc(status.Nodes, func(n *pb.NodeStatus) bool { return n.UnknownReplicas != 1 || !n.DeletionsHeld })
	})
	require.Contains(t, s.Masters[0].Log(), "dfs node resume")
	old := s.files["old"]
	s.remove("old")
	s.AwaitStatus("the old block is given up", func(status *pb.ClusterStatus) bool { return status.Blocks == 0 })
	time.Sleep(time.Second) // An order to delete would go out at once.
	s.requireStored(old)
	s.requireStored(s.files["new"])

	s.files["old"] = old
	s.succeed("restore", "newest", "--dir", s.loseMaster().DataDir)
	s.StartServers()
	s.requireFiles()
}

func TestEmptyMetadataDeletesNothing(t *testing.T) {
	s := start(t, cluster.Config{})
	s.put(100*kib, "f")
	s.succeed("backup", filepath.Join(s.Dir, "meta"))
	for _, chunkd := range s.Chunkds {
		chunkd.ExpectExit()
	}
	s.loseMaster().Start()
	for _, chunkd := range s.Chunkds {
		require.Equal(t, 1, chunkd.Wait())
	}
	s.requireStored(s.files["f"])

	s.succeed("restore", "meta", "--dir", s.loseMaster().DataDir)
	s.StartServers()
	s.requireFiles()
}

func TestMasterRemove(t *testing.T) {
	s := start(t, cluster.Config{Masters: 3})
	s.put(kib, "before")
	s.refuse("no master of this cluster", "master", "remove", s.FreeAddr())
	leader := s.Leader()
	leader.ExpectExit()
	s.succeedAfter("no majority", "master", "remove", leader.Addr) // The heir must hear from the third.
	leader.Wait()
	require.Len(t, s.Status().Masters, 2)
	require.NotContains(t, s.Status().Masters, leader.Addr)
	s.put(kib, "after")
	s.requireFiles()
	s.succeed("fsck")
}
