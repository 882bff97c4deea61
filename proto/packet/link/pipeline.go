package link

import (
	"context"
	"errors"
	"fmt"

	"github.com/dfs/dfs/internal/quick"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/packet"
)

// BadLink is the failure of a pipeline at the first node that is not OK.
type BadLink struct {
	Index  int
	Node   packet.Node
	Status packet.Status
	// Cause is known only to the neighbour of the node.
	Cause error
}

func (b *BadLink) Error() string {
	if b.Cause != nil {
		return fmt.Sprintf("chunkd %q: %v", b.Node.Address, b.Cause)
	}
	return fmt.Sprintf("chunkd %q: %v", b.Node.Address, b.Status)
}

// Pipeline is the sending end of a chain of chunkds that store one block. One
// goroutine may write while another collects the acks. A failed write needs no
// handling: they say which node is to blame.
type Pipeline struct {
	*Conn
	pool *Pool
	open packet.Open
}

// OpenPipeline creates a block on every node of open, which must be valid. A
// restricted client passes its token.
func (p *Pool) OpenPipeline(ctx context.Context, open packet.Open, tokens ...packet.Token) (*Pipeline, *BadLink) {
	pipe := &Pipeline{pool: p, open: open}
	c, err := p.begin(ctx, open.Nodes[0].Address, Limit(p.Silence), func(c *Conn) error {
		if len(tokens) > 0 {
			c.Queue(packet.Tokens(tokens).Append)
		}
		if err := c.Send(open.Append); err != nil {
			return err
		}
		return c.nextAck()
	})
	pipe.Conn = c
	if bad := pipe.judge(err); bad != nil {
		return nil, bad
	}
	c.Watch(p.Silence/Beats, c.patience)
	return pipe, nil
}

// NextAck waits for an ack, which is valid until the next call. A failure
// closes the connection.
func (p *Pipeline) NextAck() (*packet.Ack, *BadLink) {
	return &p.ack, p.judge(p.nextAck())
}

// Acks is the answers of a pipeline.
type Acks struct {
	pipe *Pipeline
	pump *quick.Pump
}

// Acks takes the place of NextAck. It passes each ack to use, which reports
// whether it makes sense, and must not keep it.
func (p *Pipeline) Acks(use func(*packet.Ack) bool) Acks {
	p.pumped = true
	return Acks{p, quick.NewPump(p.socket, func() error {
		switch err := p.nextAck(); {
		case err != nil:
			return err
		case p.firstBadLink(nil) != nil:
			return errOver
		case !use(&p.ack):
			return packet.ErrMalformed
		case p.ack.Last:
			return errOver
		}
		return nil
	})}
}

var errOver = errors.New("the pipeline has sent its last ack")

// Collect returns after the last ack. A failure closes the connection.
func (a Acks) Collect() *BadLink {
	err := a.pump.Run(a.pipe.elapse)
	if a.pipe.pumped = false; errors.Is(err, errOver) {
		err = nil
	}
	return a.pipe.judge(err)
}

// Attend may collect acks on the caller's goroutine, briefly or until done is closed.
func (a Acks) Attend(ctx context.Context, done <-chan struct{}) { a.pump.Attend(ctx, func() {}, done) }

func (p *Pipeline) judge(err error) *BadLink {
	bad := p.firstBadLink(err)
	if bad != nil && p.Conn != nil {
		p.Close()
	}
	return bad
}

func (p *Pipeline) firstBadLink(err error) *BadLink {
	nodes := p.open.Nodes
	if err != nil {
		return &BadLink{Node: nodes[0], Status: StatusOf(err), Cause: err}
	}
	statuses := p.ack.Statuses
	for i, status := range statuses[:min(len(statuses), len(nodes))] {
		if status != packet.OK {
			return &BadLink{Index: i, Node: nodes[i], Status: status}
		}
	}
	if len(statuses) != len(nodes) {
		return &BadLink{Node: nodes[0], Status: packet.Invalid, Cause: packet.ErrMalformed}
	}
	return nil
}

// StatusOf classifies the failure of an exchange: Refused lasts, Unreachable may pass.
func StatusOf(err error) packet.Status {
	if trust.IsRefused(err) || errors.Is(err, packet.ErrVersion) {
		return packet.Refused
	}
	return packet.Unreachable
}

// QueuePacket queues a packet of data, sending whatever batches fill up.
func (p *Pipeline) QueuePacket(head packet.Data, data []byte) error {
	if outSize-len(p.out) < frameRoom {
		if err := p.Flush(); err != nil {
			return err
		}
	}
	p.Queue(head.Append)
	batch := packet.BatchSize(int(packet.Encoded(head.Length)))
	for offset := head.Offset; len(data) > 0; {
		if offset > head.Offset {
			if err := p.Flush(); err != nil {
				return err
			}
		}
		records, err := p.Extend(min(batch, int(packet.Encoded(uint64(len(data))))))
		if err != nil {
			return err
		}
		n := min(len(data), int(packet.Decoded(len(records))))
		packet.Encode(records[:0], p.open.Block, offset, data[:n])
		data, offset = data[n:], offset+uint64(n)
	}
	return nil
}

// Recycle returns the connection to the pool, after the last ack and once no
// goroutine is writing.
func (p *Pipeline) Recycle() { p.pool.put(p.open.Nodes[0].Address, p.Conn) }
