package gate

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/internal/token"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/pb"
)

const validity = 6 * time.Second

func news(secret token.Secret, clock time.Duration, version uint64, credentials ...uint64) *pb.Roster {
	return &pb.Roster{Secret: secret[:], ClockNanos: int64(clock), ValidNanos: int64(validity), Version: version, Credentials: credentials}
}

// enter admits a guest, and returns a function that tells whether it has been hung up on.
func enter(t *testing.T, g *Gate, credential uint64) (*Guest, func() bool) {
	var ended atomic.Bool
	guest, err := g.Enter(t.Context(), credential, func() { ended.Store(true) })
	require.NoError(t, err)
	return guest, func() bool {
		synctest.Wait()
		return ended.Load()
	}
}

func TestGuestsStayWhileTheyAreVouchedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, secret := New(), token.NewSecret()
		_, err := g.Enter(t.Context(), 1, nil)
		require.ErrorIs(t, err, ErrUnlisted)
		time.AfterFunc(time.Second, func() { g.Update(news(secret, 0, 1, 1, 2)) })
		_, firstEnded := enter(t, g, 1)
		_, secondEnded := enter(t, g, 2)

		g.Update(news(secret, 0, 2, 2))
		require.True(t, firstEnded())
		time.Sleep(time.Second)
		g.Update(news(secret, 0, 2))
		time.Sleep(validity - 1)
		require.False(t, secondEnded())
		time.Sleep(time.Nanosecond)
		require.True(t, secondEnded())
		_, err = g.Enter(t.Context(), 2, nil)
		require.ErrorIs(t, err, ErrUnlisted)
	})
}

func TestTokensGoByTheClockOfTheirReign(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, secret := New(), token.NewSecret()
		g.Update(news(secret, time.Hour, 1, 1))
		guest, _ := enter(t, g, 1)
		permit, span := packet.Token{Block: 5, End: 1, Expires: uint64(time.Hour + time.Second)}, packet.Span{Block: 5, Length: packet.ChunkSize}
		secret.Sign(&permit, 1, nil)
		require.True(t, guest.MayRead(&permit, span))
		time.Sleep(time.Second)
		require.False(t, guest.MayRead(&permit, span))

		g.Update(news(token.NewSecret(), 0, 1, 1))
		require.False(t, guest.MayRead(&permit, span), "a younger reign does not revive it")
	})
}
