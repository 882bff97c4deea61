package vfs

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestARollbackIsReportedAfterALongStall(t *testing.T) {
	const kept, lost = maxRecentChanges, 100_000
	var r recentChanges
	for i := uint64(1); i <= kept+lost; i++ {
		r.note(i, i)
	}
	r.rollBack(kept)
	require.NoError(t, r.report(kept))
	require.ErrorIs(t, r.report(kept+1), errRolledBack)
	require.NoError(t, r.report(kept+1), "it is reported once")

	r.note(1, kept+1)
	r.rollBack(kept)
	require.ErrorIs(t, r.report(1), errRolledBack)
	require.ErrorIs(t, r.report(kept+lost), errRolledBack)
}
