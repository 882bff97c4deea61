package filelock

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/proto/pb"
)

func TestTableAgreesWithOneLockPerByte(t *testing.T) {
	const size, owners = 24, 3
	random := rand.New(rand.NewPCG(3, 4))
	var table Table
	var want [owners][size]pb.Lock_Type
	for range 5000 {
		l := Lock{Owner: random.Uint64N(owners), Start: random.Uint64N(size), Type: pb.Lock_Type(random.IntN(3))}
		l.End = l.Start + random.Uint64N(size-l.Start)

		blocked := false
		for owner := range uint64(owners) {
			for _, held := range want[owner][l.Start : l.End+1] {
				both := held != pb.Lock_UNLOCK && l.Type != pb.Lock_UNLOCK
				blocked = blocked || owner != l.Owner && both && max(held, l.Type) == pb.Lock_EXCLUSIVE
			}
		}
		_, conflict := table.Conflict(l)
		require.Equal(t, blocked, conflict)
		if conflict {
			continue
		}
		table.Set(l)
		for i := l.Start; i <= l.End; i++ {
			want[l.Owner][i] = l.Type
		}

		var got [owners][size]pb.Lock_Type
		for _, held := range table {
			for i := held.Start; i <= held.End; i++ {
				require.Zero(t, got[held.Owner][i], "one owner's locks overlap")
				got[held.Owner][i] = held.Type
			}
		}
		require.Equal(t, want, got)
	}
}

func TestFlockAndRecordLocksIgnoreEachOther(t *testing.T) {
	table := Table{{Owner: 1, End: 9, Type: pb.Lock_EXCLUSIVE, Flock: true}}
	_, conflict := table.Conflict(Lock{Owner: 2, End: 9, Type: pb.Lock_EXCLUSIVE})
	require.False(t, conflict)
	_, conflict = table.Conflict(Lock{Session: 2, Owner: 1, End: 9, Type: pb.Lock_SHARED, Flock: true})
	require.True(t, conflict, "owners of different sessions are different owners")
}
