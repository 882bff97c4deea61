// Package token signs and checks block tokens. A token holds only for the credential
// that it was made for, and only during the reign whose secret signed it.
package token

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/binary"
	"time"

	"github.com/dchest/siphash"

	"github.com/dfs/dfs/proto/packet"
)

var order = binary.LittleEndian

// Secret is a key for SipHash-2-4 with a result of 128 bits. A fragmented file needs
// a token for each extent, which is too many for HMAC.
type Secret [16]byte

// NewSecret returns a random secret.
func NewSecret() (s Secret) {
	_, _ = rand.Read(s[:]) // Never fails.
	return s
}

// Sign completes a token. One for writing names its pipeline; one for reading, nil.
func (s *Secret) Sign(t *packet.Token, credential uint64, pipeline *packet.Open) {
	var room [5 * 8]byte
	message := room[:0]
	for _, n := range [...]uint64{credential, t.Block, t.Start, t.End, t.Expires} {
		message = order.AppendUint64(message, n)
	}
	if pipeline != nil {
		message = append(message, pipeline.Append(nil)...)
	}
	low, high := siphash.Hash128(order.Uint64(s[:]), order.Uint64(s[8:]), message)
	order.PutUint64(t.MAC[:], low)
	order.PutUint64(t.MAC[8:], high)
}

// Valid reports whether Sign made the token so, and it holds at this age of the reign.
func (s *Secret) Valid(t *packet.Token, credential uint64, pipeline *packet.Open, now time.Duration) bool {
	genuine := *t
	s.Sign(&genuine, credential, pipeline)
	return subtle.ConstantTimeCompare(genuine.MAC[:], t.MAC[:]) == 1 && uint64(now) < t.Expires
}
