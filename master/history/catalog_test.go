package history

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

func TestTagsGoRoundAndAvoidThoseInUse(t *testing.T) {
	none, all := func(uint64) bool { return false }, func(uint64) bool { return true }
	first := []*pb.Snapshot{{Tag: 1}}
	require.EqualValues(t, 8, nextTag(7, nil, none))
	require.EqualValues(t, 2, nextTag(posix.MaxSnapshotTag, first, none))
	require.EqualValues(t, 3, nextTag(0, first, func(tag uint64) bool { return tag == 2 }))
	require.EqualValues(t, 2, nextTag(0, first, all))

	var full []*pb.Snapshot
	for tag := range uint64(posix.MaxSnapshotTag) {
		full = append(full, &pb.Snapshot{Tag: tag + 1})
	}
	require.Zero(t, nextTag(0, full, none))
}
