package upkeep_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/proto/pb"
)

func (s *site) restore(backup string) {
	s.succeed("restore", backup, "--dir", s.loseMaster().DataDir)
	s.StartServers()
	s.awaitReports()
}

// removeAndCompact returns once the files that are left are in other blocks.
func (s *site) removeAndCompact(names ...string) {
	old := s.closedReplicas()
	s.remove(names...)
	s.awaitDeleted(old)
}

func TestABackupBringsBackUnchangedFilesWhereverTheirBytesWent(t *testing.T) {
	s := start(t, cluster.Config{})
	names := numbered("f", 16)
	s.session(func(ctx context.Context, c *client.Client) { // Its block is still open in the backup.
		for _, name := range names {
			s.files[name] = noise(20 * kib)
			require.NoError(t, c.WriteFile(ctx, name, s.files[name], 0o644))
			if name == names[0] { // The others may not be synced yet.
				f, err := c.Open(ctx, name)
				require.NoError(t, err)
				require.NoError(t, errors.Join(f.Sync(), f.Close()))
			}
		}
		s.succeed("backup", "meta")
	})
	s.removeAndCompact(names[8:]...)
	s.scribble(names[0], 1)
	s.removeAndCompact(names[4:8]...)
	s.putApart("newer")
	s.restore("meta")

	// The file that changed is reported with the deleted ones, and never shows its new bytes.
	lost := slices.Concat(names[:1], names[4:])
	s.Await("only changed and deleted files are missing", func() bool {
		missing := map[string]bool{}
		for _, p := range s.fsck() {
			missing[p.Path[1:]] = true
		}
		return slices.Equal(slices.Sorted(maps.Keys(missing)), slices.Sorted(slices.Values(lost)))
	})
	newer := s.files["newer"]
	delete(s.files, "newer")
	delete(s.files, names[0])
	s.requireFiles()

	s.refuse("old metadata", "node", "purge", s.Chunkds[0].Addr)
	for _, chunkd := range s.Chunkds {
		s.succeed("node", "resume", chunkd.Addr)
	}
	s.AwaitStatus("the old block is missing", func(status *pb.ClusterStatus) bool { return status.MissingBlocks > 0 })
	s.refuse("--force", "node", "purge", s.Chunkds[0].Addr)
	s.remove(lost...)
	s.AwaitStatus("no block is missing", func(status *pb.ClusterStatus) bool { return status.MissingBlocks == 0 })
	s.requireStored(newer)
	for _, chunkd := range s.Chunkds {
		s.succeedAfter("have yet to be searched", "node", "purge", chunkd.Addr)
		s.Await("the unknown replicas are gone", func() bool { return !chunkd.Holds(newer[:64]) && s.node(chunkd).UnknownReplicas == 0 })
	}
	s.awaitHealth()
}

func TestABackupMadeDuringARewriteFindsItsResult(t *testing.T) {
	s := prepare(t, cluster.Config{})
	addArgs(s.Chunkds, "--background-rate", "1MiB")
	s.StartServers()
	s.put(3*mib, "kept", "filler")
	old := s.closedReplicas()
	s.remove("filler")
	s.awaitCopying(s.Chunkds[0])
	s.succeed("backup", "meta")
	s.awaitDeleted(old)
	s.restore("meta")
	s.awaitHealth()
}
