package fsck

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/history"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

// newSnapshotSample has the file's bytes only in snapshot s.
func newSnapshotSample(t *testing.T) (s *sample, snapshot *pb.Snapshot, shadow uint64) {
	s = newSample(t)
	s.do(func(ns *namespace.Tx) {
		for i := range 10 { // more than an inode holds itself
			dir := s.create(ns, posix.RootIno, fmt.Sprint(i), syscall.S_IFDIR)
			require.NoError(t, ns.Link(&pb.Link{Ino: s.file, Dir: dir, Name: []byte("link")}, false))
		}
	})
	s.do(func(ns *namespace.Tx) {
		snapshot, ns.History = &pb.Snapshot{Id: ns.NewID(), Name: "s"}, history.Wrap(ns.KV)
		ns.KV = ns.History
		ns.History.Begin(snapshot, func(uint64) bool { return false })
		ns.History.Publish(snapshot, 0)
		require.NoError(t, ns.SetAttr(&pb.SetAttr{Ino: s.file, Size: new(uint64)}))
		shadow = ns.History.Keeper(s.file).Shadow
	})
	return s, snapshot, shadow
}

func (s *sample) problemsWith(copies int, path string) (text string) {
	require.NoError(s.t, Check(s.t.Context(), Config{
		Update: s.host.Update,
		Copies: func(*pb.BlockRecord) []*pb.Location { return make([]*pb.Location, copies) },
		Report: func(r *pb.CheckReport) error {
			for _, p := range r.Problems {
				text += fmt.Sprintf("%s: %s\n", p.Path, p.Detail)
			}
			return nil
		},
	}, path))
	return text
}

func TestLossIsFoundAndNamedInSnapshots(t *testing.T) {
	s, _, _ := newSnapshotSample(t)
	require.Empty(t, s.problemsWith(1, "/"))
	require.Empty(t, s.problemsWith(1, "/.snapshots"))
	require.Empty(t, s.problemsWith(0, "/dir"))
	require.Contains(t, s.problemsWith(0, "/"), "concerns only snapshots")
	require.Contains(t, s.problemsWith(0, "/.snapshots"), "/.snapshots/s/dir/file: block")
}

func TestBrokenHistoryIsFound(t *testing.T) {
	s, snapshot, shadow := newSnapshotSample(t)
	s.do(func(ns *namespace.Tx) { ns.KV.Delete(kv.Snapshots.Key(snapshot.Id)) })
	require.Contains(t, s.problemsWith(1, "/"), "an old version is kept for snapshot")

	s, _, _ = newSnapshotSample(t)
	s.do(func(ns *namespace.Tx) {
		v := history.Wrap(ns.KV).Keeper(s.file)
		v.Shadow = shadow + 1
		history.Wrap(ns.KV).Store(v)
	})
	require.Contains(t, s.problemsWith(1, "/"), "keeps of it are missing")
	require.Contains(t, s.problemsWith(1, "/"), "which no snapshot has")
}
