package powercut_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/probe"
)

func TestASnapshotSurvivesWithFilesThatWereNeverSynced(t *testing.T) {
	const files = 4
	s := start(t, 1)
	for i := range files {
		require.NoError(t, write(s.mount.Path(fmt.Sprint(i)), sized(i), 0, false))
	}
	require.Zero(t, s.Dfs("snapshot", "create", "s").Code)
	require.NoError(t, write(s.mount.Path("0"), page(9), pageSize, false))
	s.cutPower()
	s.powerOn()
	for i := range files {
		probe.SameBytes(t, sized(i), probe.Get(t, s.mount.Path(".snapshots", "s", fmt.Sprint(i))))
	}
}
