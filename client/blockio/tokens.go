package blockio

import (
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/tidwall/btree"

	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/pb"
)

const (
	maxTokens = 500_000
	// deniedPauses is the back-off for chunkds to hear from a new leader.
	deniedPauses = 4
)

var (
	// ErrNoToken means that a restricted client must map the file again, which brings tokens.
	ErrNoToken = errors.New("no token allows reading these bytes")
	// ErrDenied is like ErrNoToken, but the token was refused, which passes in time.
	ErrDenied = errors.New("the chunkds do not accept the token")
)

// grant is a token for reading. It never changes.
type grant struct {
	packet.Token
	// until is the age of the cache from which it is not used.
	until time.Duration
}

// grants has the tokens of one block by their ends. None lies within another, so they
// are in the order of their starts too.
type grants struct {
	btree.Map[uint64, *grant]
	newest *grant
}

// at returns the grant that covers an offset and ends first.
func (g *grants) at(offset uint64) (found *grant) {
	g.Ascend(offset+1, func(_ uint64, next *grant) bool {
		if next.Start <= offset {
			found = next
		}
		return false
	})
	return found
}

// put adds a grant, unless a wider one has much of its time left.
func (g *grants) put(fresh *grant, life time.Duration) {
	g.newest = fresh
	var few [4]uint64
	obsolete, needed := few[:0], true
	g.Ascend(fresh.Start+1, func(end uint64, old *grant) bool {
		around := old.Start <= fresh.Start && end >= fresh.End
		switch {
		case around && old.until > fresh.until-life/2:
			needed = false
		case around, old.Start >= fresh.Start && end <= fresh.End:
			obsolete = append(obsolete, end)
		}
		return needed && old.Start < fresh.End
	})
	if needed {
		for _, end := range obsolete {
			g.Delete(end)
		}
		g.Set(fresh.End, fresh)
	}
}

// tokens caches the tokens of a restricted client.
type tokens struct {
	born time.Time

	mu     sync.Mutex
	blocks *simplelru.LRU[uint64, *grants]
	count  int
}

func newTokens() *tokens {
	t := &tokens{born: time.Now()}
	t.blocks, _ = simplelru.NewLRU(math.MaxInt, func(_ uint64, g *grants) { t.count -= g.Len() }) // fails only for a size below one
	return t
}

// LearnTokens keeps the tokens of a reply.
func (io *IO) LearnTokens(reply *pb.Reply) {
	t := io.tokens
	if t == nil || len(reply.GetTokens()) == 0 {
		return
	}
	life := time.Duration(reply.TokenNanos) / 10 * 9
	until := time.Since(t.born) + life
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.count > maxTokens {
		t.blocks.RemoveOldest()
	}
	for encoded := range slices.Chunk(reply.Tokens, packet.TokenSize) {
		fresh := &grant{packet.ParseToken(encoded), until}
		g, ok := t.blocks.Get(fresh.Block)
		if !ok {
			g = new(grants)
			t.blocks.Add(fresh.Block, g)
		}
		t.count -= g.Len()
		g.put(fresh, life)
		t.count += g.Len()
	}
}

// ForgetTokens is for a new connection to the master, whose reign may be another.
func (io *IO) ForgetTokens() {
	if t := io.tokens; t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.blocks.Purge()
	}
}

// find returns a token that has time left for a byte of a block, or nil.
func (t *tokens) find(block, offset uint64) *packet.Token {
	t.mu.Lock()
	defer t.mu.Unlock()
	g, ok := t.blocks.Get(block)
	for ok {
		found := g.at(offset)
		if found == nil {
			break
		}
		if time.Since(t.born) < found.until {
			return &found.Token
		}
		g.Delete(found.End)
		if t.count--; g.Len() == 0 {
			t.blocks.Remove(block)
		}
	}
	return nil
}

// MayRead reports whether Read could begin at a byte of a block without a new token.
func (io *IO) MayRead(block, offset uint64) bool {
	return io.tokens == nil || io.tokens.find(block, offset) != nil
}

// Proof returns a token that shows the master that the client reads a block, if it needs one.
func (io *IO) Proof(block uint64) []byte {
	if t := io.tokens; t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		if g, ok := t.blocks.Peek(block); ok {
			return g.newest.Append(nil)
		}
	}
	return nil
}

// cut splits off the longest head of r that fits a request and a token.
func (t *tokens) cut(r Range) (head, rest Range, err error) {
	if t != nil {
		if r.Token = t.find(r.Block, r.Offset); r.Token == nil {
			return head, rest, ErrNoToken
		}
	}
	head, rest = r.Cut()
	return head, rest, nil
}

// dropDenied forgets the tokens of the blocks for which a chunkd refused one, and
// reports whether there were any.
func (t *tokens) dropDenied(wants []want) (denied bool) {
	if t == nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, w := range wants {
		if slices.ContainsFunc(w.tried, func(v verdict) bool { return v.status == packet.Denied }) {
			t.blocks.Remove(w.Block)
			denied = true
		}
	}
	return denied
}

// writeTokens returns what it takes to open the pipeline of a new block.
func (io *IO) writeTokens(block *pb.Block) []packet.Token {
	if io.tokens == nil {
		return nil
	}
	return []packet.Token{packet.ParseToken(block.GetToken())}
}
