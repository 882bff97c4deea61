package credentials

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/master/blocks/blockstest"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/pb"
)

func load(t *testing.T) (*Registry, func(id uint64, life time.Duration) error) {
	r, err := Load(blockstest.NewHost(1), Config{Key: trust.NewKey(), LeaseTerm: time.Second, TokenLife: time.Minute})
	require.NoError(t, err)
	s := service{current: func() (*Registry, error) { return r, nil }}
	return r, func(id uint64, life time.Duration) error {
		request := &pb.NewCredential{Credential: &pb.CredentialRecord{Id: id, Name: fmt.Sprint("c", id)}, LifeNanos: int64(life)}
		_, err := s.CreateCredential(t.Context(), request)
		return err
	}
}

func TestExpiryChangesTheRoster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, create := load(t)
		require.NoError(t, create(2, time.Hour))
		require.NoError(t, create(2, time.Hour), "a call may be repeated")
		require.NoError(t, create(1, 0))
		first := r.Roster(0)
		require.Equal(t, []uint64{1, 2}, first.Credentials)
		time.Sleep(time.Hour - 1)
		require.Empty(t, r.Roster(first.Version).Credentials)
		require.True(t, r.Honours(2))
		time.Sleep(time.Nanosecond)
		require.Equal(t, []uint64{1}, r.Roster(first.Version).Credentials)
		require.False(t, r.Honours(2))
	})
}

func TestOnlySpentCredentialsMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, create := load(t)
		for id := range uint64(maxRecords - 1) {
			require.NoError(t, create(10+id, 0))
		}
		require.NoError(t, create(1, time.Hour))
		require.Equal(t, codes.ResourceExhausted, status.Code(create(2, 0)))
		time.Sleep(time.Hour)
		require.NoError(t, create(2, 0))

		reloaded, err := Load(r.host, r.config)
		require.NoError(t, err)
		require.Len(t, reloaded.List(), maxRecords)
		require.Nil(t, reloaded.find("c1"))
	})
}

// A long truncate leaves extents behind for a while.
func TestTokensEndWithTheFile(t *testing.T) {
	r, _ := load(t)
	extents := []*pb.Extent{{Length: 100, Block: 7, BlockOffset: 512}, {Offset: 100, Length: 100, Block: 8}}
	reply := &pb.Reply{States: []*pb.State{{Inode: &pb.Inode{Size: 10, Extents: extents}}}}
	r.AllowReading(&trust.Credential{ID: 1}, reply)
	require.Len(t, reply.Tokens, packet.TokenSize)
	require.EqualValues(t, 522, packet.ParseToken(reply.Tokens).End)
}
