package link

import (
	"context"
	"fmt"

	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/pb"
)

// Sync has a chunkd put a block on disk up to length, and returns how much of
// it is there. A slow disk is waited for; a silent node is not. If the node
// declines, the error wraps a packet.Status.
func (p *Pool) Sync(ctx context.Context, at *pb.Location, block, length uint64) (uint64, error) {
	request := packet.Sync{Node: at.GetNode(), Block: block, Length: length}
	var synced uint64
	c, err := p.begin(ctx, at.GetAddress(), Limit(p.Silence), func(c *Conn) error {
		if err := c.Send(request.Append); err != nil {
			return err
		}
		if err := c.nextAck(); err != nil {
			return err
		}
		if status := c.ack.Statuses[0]; status != packet.OK {
			return status
		}
		synced = c.ack.Synced
		return nil
	})
	if err != nil {
		return 0, fmt.Errorf("sync block %d on %q: %w", block, at.GetAddress(), err)
	}
	p.put(at.GetAddress(), c)
	return synced, nil
}

func (c *Conn) nextAck() error {
	f, err := c.Next()
	if err != nil {
		return err
	}
	return c.ack.Decode(f)
}
