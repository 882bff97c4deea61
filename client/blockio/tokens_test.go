package blockio

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/pb"
)

// However tokens overlap, each byte that one of them allows finds one, and no other does.
func TestTokensCoverWhatWasLearned(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		io := &IO{tokens: newTokens()}
		var allowed [64]bool
		for range 12 {
			start := random.Uint64N(48)
			token := packet.Token{Block: 1, Start: start, End: start + 1 + random.Uint64N(16)}
			io.LearnTokens(&pb.Reply{Tokens: token.Append(nil), TokenNanos: int64(time.Hour)})
			for at := token.Start; at < token.End; at++ {
				allowed[at] = true
			}
			for at, want := range allowed {
				found := io.tokens.find(1, uint64(at))
				require.Equal(t, want, found != nil && found.Start <= uint64(at) && uint64(at) < found.End)
			}
		}
		io.ForgetTokens()
		require.Zero(t, io.tokens.count)
	}
}

func TestTokensAreBounded(t *testing.T) {
	io := &IO{tokens: newTokens()}
	learn := func(block uint64) {
		token := packet.Token{Block: block, End: 1}
		io.LearnTokens(&pb.Reply{Tokens: token.Append(nil), TokenNanos: int64(time.Hour)})
	}
	learn(1)
	io.tokens.count += maxTokens
	learn(2)
	require.False(t, io.MayRead(1, 0))
	require.True(t, io.MayRead(2, 0))
}
