package store

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyBulkSitsOutABurstAndNotForLong(t *testing.T) {
	s, d, b := new(Store), newDisk("", Config{}), new(burst)
	bulk := &replica{disk: d, Replica: Replica{Length: bulkBytes}}
	small := &replica{disk: d, Replica: Replica{Length: 2 * bulkBytes, Synced: bulkBytes + 1}}
	round := func(appended int, scheduled ...*replica) []*replica {
		for _, r := range scheduled {
			s.scheduleLocked(r)
		}
		d.appended = appended
		return s.takeDue(d, b)
	}
	for range burstRounds {
		require.Equal(t, []*replica{small}, round(burstBytes, bulk, small))
	}
	require.Equal(t, []*replica{bulk}, round(burstBytes), "an endless stream is synced too")

	<-d.wake
	require.Empty(t, round(burstBytes, bulk))
	require.Len(t, d.wake, 1, "another round follows without another append")
	require.Equal(t, []*replica{bulk}, round(burstBytes-1), "the burst is over")
}
