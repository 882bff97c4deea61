// Package gate decides what restricted clients may do on a chunkd, by the rosters
// that the leader sends. It reads no wall clock: tokens expire by the age of the
// leader's reign, which each roster gives and the chunkd counts on from.
package gate

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dfs/dfs/internal/token"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/pb"
)

// newsWait covers the time that a new credential takes to appear on a roster.
const newsWait = 1500 * time.Millisecond

// ErrUnlisted means that a credential is not known to be in force.
var ErrUnlisted = errors.New("the master does not vouch for this credential")

// roster never changes.
type roster struct {
	secret      token.Secret
	version     uint64
	credentials []uint64
	// began is the start of the reign, and until the end of the roster's validity.
	began, until time.Time
	// replaced is closed when the next one arrives.
	replaced chan struct{}
}

func (r *roster) lists(credential uint64) bool {
	_, found := slices.BinarySearch(r.credentials, credential)
	return found && time.Now().Before(r.until)
}

// Gate is safe for concurrent use. Without a recent roster it admits nobody.
type Gate struct {
	roster atomic.Pointer[roster]

	mu     sync.Mutex
	guests map[*Guest]struct{}
	lapse  *time.Timer
}

// New returns a gate that has no roster yet.
func New() *Gate {
	g := &Gate{guests: map[*Guest]struct{}{}}
	g.roster.Store(&roster{replaced: make(chan struct{})})
	g.lapse = time.AfterFunc(0, g.expel)
	return g
}

// Update takes the leader's latest roster. Calls come one at a time.
func (g *Gate) Update(news *pb.Roster) {
	now, old := time.Now(), g.roster.Load()
	r := &roster{
		version: news.Version, credentials: news.Credentials, replaced: make(chan struct{}),
		began: now.Add(-time.Duration(news.ClockNanos)), until: now.Add(time.Duration(news.ValidNanos)),
	}
	copy(r.secret[:], news.Secret)
	same := r.secret == old.secret && r.version == old.version
	if same {
		r.credentials = old.credentials
	}
	g.roster.Store(r)
	close(old.replaced)
	if len(r.credentials) > 0 {
		g.lapse.Reset(time.Duration(news.ValidNanos))
	}
	if !same {
		g.expel()
	}
}

// expel hangs up on the guests that are no longer vouched for.
func (g *Gate) expel() {
	g.mu.Lock()
	defer g.mu.Unlock()
	r := g.roster.Load()
	for guest := range g.guests {
		if !r.lists(guest.credential) {
			delete(g.guests, guest)
			go guest.hangUp() // Closing a socket waits for its users.
		}
	}
}

// Guest is one connection of a restricted client.
type Guest struct {
	gate       *Gate
	credential uint64
	hangUp     func()
}

// Enter admits a connection, which must Leave. hangUp ends it.
func (g *Gate) Enter(ctx context.Context, credential uint64, hangUp func()) (*Guest, error) {
	ctx, cancel := context.WithTimeout(ctx, newsWait)
	defer cancel()
	guest := &Guest{g, credential, hangUp}
	for {
		g.mu.Lock()
		r := g.roster.Load()
		listed := r.lists(credential)
		if listed {
			g.guests[guest] = struct{}{}
		}
		g.mu.Unlock()
		if listed {
			return guest, nil
		}
		select {
		case <-r.replaced:
		case <-ctx.Done():
			return nil, ErrUnlisted
		}
	}
}

// Leave forgets the connection.
func (u *Guest) Leave() {
	u.gate.mu.Lock()
	defer u.gate.mu.Unlock()
	delete(u.gate.guests, u)
}

// MayRead reports whether the token allows the span, but for the bytes that it masks.
func (u *Guest) MayRead(t *packet.Token, span packet.Span) bool {
	return t.Covers(span) && u.valid(t, nil)
}

// MayOpen reports whether the token was made for this very block, stamp and pipeline.
func (u *Guest) MayOpen(t *packet.Token, open *packet.Open) bool { return u.valid(t, open) }

func (u *Guest) valid(t *packet.Token, pipeline *packet.Open) bool {
	r := u.gate.roster.Load()
	return r.secret.Valid(t, u.credential, pipeline, time.Since(r.began))
}
