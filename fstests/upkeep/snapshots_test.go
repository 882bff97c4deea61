package upkeep_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/proto/pb"
)

// snapshot makes one, and expects its files from then on.
func (s *site) snapshot(name string) {
	s.succeed("snapshot", "create", name)
	for file, data := range maps.Clone(s.files) {
		if !strings.HasPrefix(file, "/.snapshots/") {
			s.files["/.snapshots/"+name+"/"+file] = slices.Clone(data)
		}
	}
}

func (s *site) deleteSnapshot(name string) {
	s.succeed("snapshot", "delete", name)
	maps.DeleteFunc(s.files, func(file string, _ []byte) bool { return strings.HasPrefix(file, "/.snapshots/"+name+"/") })
}

func TestSnapshotsKeepNoDeadBytesAndReturnTheirOwn(t *testing.T) {
	const size = 30_000
	s := start(t, cluster.Config{})
	names := numbered("f", 100)
	s.put(size, names...)
	s.remove(names[20:]...)
	s.snapshot("s")
	s.remove(names[10:20]...)
	s.awaitLean(20 * size) // Ten files are shared, and stored once.
	s.requireFiles()
	s.succeed("fsck", "--deep")

	s.remove(names[:10]...)
	s.deleteSnapshot("s")
	s.AwaitStatus("all blocks are gone", func(status *pb.ClusterStatus) bool { return status.Blocks == 0 })
}

func TestBackupsHoldSnapshots(t *testing.T) {
	s := start(t, cluster.Config{})
	s.put(100*kib, "kept", "gone")
	s.snapshot("first")
	s.scribble("kept", 5)
	s.snapshot("second")
	s.scribble("kept", 5)
	s.remove("gone")
	s.succeed("backup", "meta")
	s.succeed("restore", "meta", "--dir", s.loseMaster().DataDir)
	s.StartServers()
	s.requireFiles()

	s.snapshot("third")
	s.deleteSnapshot("second")
	s.scribble("kept", 5)
	s.requireFiles()
	s.succeed("fsck", "--deep")
}
