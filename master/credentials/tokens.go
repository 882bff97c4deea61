package credentials

import (
	"slices"
	"time"

	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/pb"
)

// openLife is short, so that a writer cannot create a replica anew, with other bytes,
// after repair has moved the first one away.
const openLife = 30 * time.Second

func (r *Registry) expiry(life time.Duration) uint64 { return uint64(time.Since(r.began) + life) }

// AllowReading adds tokens to a reply, for all its extents. Package access has taken out
// those that the credential may not read.
func (r *Registry) AllowReading(c *trust.Credential, reply *pb.Reply) {
	t := packet.Token{Expires: r.expiry(r.config.TokenLife)}
	for _, state := range reply.States {
		n := state.Inode
		extents := n.Extents
		if n.Ino == reply.Ino && len(reply.Extents) > 0 {
			extents = reply.Extents
		}
		if len(extents) == 0 {
			continue
		}
		reply.Tokens = slices.Grow(reply.Tokens, len(extents)*packet.TokenSize)
		for _, e := range extents {
			if e.Offset < n.Size { // A truncate may not have removed the others yet.
				t.Block, t.Start, t.End = e.Block, e.BlockOffset, e.BlockOffset+min(e.Length, n.Size-e.Offset)
				r.add(reply, c, &t)
			}
		}
	}
}

// AllowWriting adds the tokens to fill the reply's new block up to size, and to read
// back what was written.
func (r *Registry) AllowWriting(c *trust.Credential, reply *pb.Reply, size uint64) {
	block := reply.Blocks[0]
	t := packet.Token{Block: block.Id, End: size, Expires: r.expiry(openLife)}
	r.secret.Sign(&t, c.ID, new(packet.OpenOf(block)))
	block.Token = t.Append(nil)
	t.Expires = r.expiry(r.config.TokenLife)
	r.add(reply, c, &t)
}

func (r *Registry) add(reply *pb.Reply, c *trust.Credential, t *packet.Token) {
	r.secret.Sign(t, c.ID, nil)
	reply.Tokens, reply.TokenNanos = t.Append(reply.Tokens), int64(r.config.TokenLife)
}

// Reads reports whether proof is a token that lets the credential read some of a block.
func (r *Registry) Reads(c *trust.Credential, block uint64, proof []byte) bool {
	t := packet.ParseToken(proof)
	return t.Block == block && r.secret.Valid(&t, c.ID, nil, time.Since(r.began))
}
