package transfer

import (
	"fmt"
	"io"
	"sync"

	"github.com/dfs/dfs/chunkd/store"
	"github.com/dfs/dfs/proto/packet"
	"github.com/dfs/dfs/proto/packet/link"
)

// receiver is one node's part in a pipeline. The connection's goroutine
// forwards and stores packets; a second one relays the next node's acks.
type receiver struct {
	server  *Server
	in      *link.Conn
	acks    *acker
	block   uint64
	limit   uint64 // of the block's length
	replica *store.Appender
	next    *link.Pipeline // nil on the last node
	relay   sync.WaitGroup
	seq     uint64
	syncDue bool
}

func (s *Server) receive(c *link.Conn, f packet.Frame, g *guest) error {
	var open packet.Open
	if err := open.Decode(f); err != nil {
		return err
	}
	r := &receiver{server: s, in: c, acks: s.newAcker(c, len(open.Nodes)), block: open.Block, limit: g.mayWrite(&open)}
	err := r.run(open)
	if err != nil {
		// Closing with bytes unread would reset the connection, which can
		// overtake the ack that names the bad link.
		c.Watch(s.cfg.Silence, link.Limit(s.cfg.Silence))
		_, _ = io.Copy(io.Discard, c)
	}
	return err
}

func (r *receiver) run(open packet.Open) error {
	s := r.server
	if r.limit == 0 {
		return r.fail(packet.Denied)
	}
	if open.Nodes[0].ID != s.cfg.Node {
		return r.fail(packet.WrongNode)
	}
	select {
	case s.pipelines <- struct{}{}:
		defer func() { <-s.pipelines }()
	default:
		return r.fail(packet.Busy)
	}
	if err := r.onDisk(func() (err error) {
		r.replica, err = s.cfg.Store.Create(open.Block, open.Stamp)
		return err
	}); err != nil {
		return err
	}
	defer r.closeReplica()
	if err := r.connect(open); err != nil {
		return err
	}
	r.acks.opened()
	return r.disconnect(r.receivePackets())
}

func (r *receiver) closeReplica() {
	if r.replica != nil {
		r.replica.Close()
		r.replica = nil
	}
}

// fail blames this node.
func (r *receiver) fail(err error) error {
	r.acks.fail(0, statusOf(err))
	return err
}

func (r *receiver) onDisk(call func() error) error {
	r.acks.enterDisk()
	defer r.acks.leaveDisk()
	if err := call(); err != nil {
		return r.fail(err)
	}
	return nil
}

func (r *receiver) connect(open packet.Open) error {
	if open.Nodes = open.Nodes[1:]; len(open.Nodes) == 0 {
		return nil
	}
	next, bad := r.server.peers.OpenPipeline(r.server.life, open)
	if bad != nil {
		r.blame(bad)
		return bad
	}
	r.next = next
	r.relay.Go(r.relayAcks)
	return nil
}

func (r *receiver) blame(bad *link.BadLink) {
	if r.server.life.Err() != nil {
		r.acks.fail(0, packet.Unreachable) // it is this node that is stopping
		return
	}
	r.acks.fail(1+bad.Index, bad.Status)
}

func (r *receiver) relayAcks() {
	for {
		ack, bad := r.next.NextAck()
		if bad != nil {
			r.blame(bad)
			return
		}
		r.acks.advance(downstream, mark{ack.Seq, ack.Synced, ack.Last})
		if ack.Last {
			return
		}
	}
}

// disconnect ends the pipeline from here on; cause is nil after a last packet.
func (r *receiver) disconnect(cause error) error {
	if cause != nil {
		r.acks.end(cause)
	}
	if r.next == nil {
		return r.acks.err()
	}
	if cause != nil {
		r.next.Close()
	}
	r.relay.Wait()
	if cause == nil && r.acks.err() == nil {
		r.next.Recycle()
		return nil
	}
	r.next.Close()
	return r.acks.err()
}

// forwarded takes the result of a write to the next node. If that failed, the
// relay is about to learn whose fault it is.
func (r *receiver) forwarded(err error) error {
	if err != nil {
		r.relay.Wait()
	}
	return err
}

func (r *receiver) receivePackets() error {
	for r.replica != nil {
		f, err := r.in.In.Next()
		if err == nil {
			err = r.acks.err()
		}
		if err != nil {
			return err
		}
		if f.Kind == packet.KindHeartbeat {
			err = r.heartbeat()
		} else {
			err = r.packet(f)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *receiver) heartbeat() error {
	if _, err := r.replica.State(); err != nil {
		return r.fail(err)
	}
	if r.next == nil {
		return nil
	}
	return r.forwarded(r.next.Send(packet.AppendHeartbeat))
}

// packet handles one packet. Small ones that arrived together are forwarded,
// synced and acknowledged together.
func (r *receiver) packet(f packet.Frame) error {
	var head packet.Data
	if err := head.Decode(f); err != nil {
		return r.fail(fmt.Errorf("%w: %w", packet.Invalid, err))
	}
	if r.seq++; head.Seq != r.seq || head.Offset != r.replica.Length() {
		return r.fail(fmt.Errorf("%w: packet %d at offset %d is out of order", packet.Invalid, head.Seq, head.Offset))
	}
	if head.Offset+head.Length > r.limit {
		return r.fail(packet.Denied)
	}
	if r.next != nil {
		r.next.Queue(head.Append)
	}
	if err := r.in.In.Records(head.Length, r.records); err != nil {
		return err
	}
	r.server.count.Packets.Add(1)
	r.server.count.WrittenBytes.Add(head.Length)
	r.syncDue = r.syncDue || head.Sync
	if !head.Last && r.in.In.PacketReady() {
		return nil
	}
	return r.complete(head.Last)
}

// records forwards before it stores, so that the nodes work in parallel.
func (r *receiver) records(records []byte) error {
	if r.next != nil {
		err := r.next.Forward(records)
		if err == nil && !r.in.In.PacketReady() {
			err = r.next.Flush()
		}
		if err != nil {
			return r.forwarded(err)
		}
	} else if packet.Verified(records, r.block, r.replica.Length()) < packet.Decoded(len(records)) {
		r.server.cfg.Log.Warnf("a packet of block %d arrived with a bad checksum", r.block)
		return r.fail(packet.Corrupt)
	}
	return r.onDisk(func() error { return r.replica.Append(records) })
}

func (r *receiver) complete(last bool) error {
	if r.next != nil {
		if err := r.next.Flush(); err != nil {
			return r.forwarded(err)
		}
	}
	if r.syncDue {
		if err := r.onDisk(r.replica.Sync); err != nil {
			return err
		}
		r.syncDue = false
	}
	synced, err := r.replica.State()
	if err != nil {
		return r.fail(err)
	}
	if last {
		r.closeReplica()
	}
	r.acks.advance(local, mark{r.seq, synced, last})
	return nil
}
