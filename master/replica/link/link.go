// Package link sends one master's Raft messages to another. Sending never
// blocks, and messages may be lost, which Raft allows.
package link

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/dfs/dfs/internal/wake"
	"github.com/dfs/dfs/proto/pb"
)

const (
	// maxQueued bounds the messages for a frozen peer. Raft bounds their bytes.
	maxQueued    = 8192
	envelopeSize = 1 << 20
	retryDelay   = 50 * time.Millisecond
)

// Link is the outbox for one peer.
type Link struct {
	route *pb.RaftRoute
	wake  wake.Signal

	mu     sync.Mutex
	outbox outbox
}

type outbox struct {
	messages []*raftpb.Message
	held     *pb.RaftPosition
	hurry    bool
}

// New returns a link that queues until Run is called.
func New(route *pb.RaftRoute) *Link { return &Link{route: route, wake: wake.NewSignal()} }

// Send queues a message, which must not change afterwards.
func (l *Link) Send(m *raftpb.Message) {
	l.post(func(o *outbox) {
		if len(o.messages) < maxQueued {
			o.messages = append(o.messages, m)
		}
	})
}

// Held tells the leader of a term how much of its log is written here.
func (l *Link) Held(term, index uint64) {
	l.post(func(o *outbox) { o.held = &pb.RaftPosition{Term: term, Index: index} })
}

// Hurry asks the peer to sync what has been queued for it so far.
func (l *Link) Hurry() { l.post(func(o *outbox) { o.hurry = true }) }

func (l *Link) post(change func(*outbox)) {
	l.mu.Lock()
	change(&l.outbox)
	l.mu.Unlock()
	l.wake.Raise()
}

func (l *Link) take() outbox {
	l.mu.Lock()
	defer l.mu.Unlock()
	o := l.outbox
	l.outbox = outbox{}
	return o
}

// Run sends until ctx ends, and calls failed whenever messages may have been lost.
func (l *Link) Run(ctx context.Context, peer pb.RaftClient, failed func(error)) {
	for {
		err := l.stream(ctx, peer)
		if ctx.Err() != nil {
			return
		}
		l.take()
		failed(err)
		select {
		case <-time.After(retryDelay):
		case <-ctx.Done():
		}
	}
}

// stream opens a stream once there is something to send, and uses it until it fails.
func (l *Link) stream(ctx context.Context, peer pb.RaftClient) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := l.await(ctx); err != nil {
		return err
	}
	stream, err := peer.Deliver(ctx)
	if err != nil {
		return err
	}
	for err = stream.Send(&pb.RaftEnvelope{Route: l.route}); err == nil; {
		if err = l.take().send(stream); err == nil {
			err = l.await(ctx)
		}
	}
	if errors.Is(err, io.EOF) {
		_, err = stream.CloseAndRecv()
	}
	return err
}

func (l *Link) await(ctx context.Context) error {
	select {
	case <-l.wake:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (o outbox) send(stream pb.Raft_DeliverClient) error {
	envelope, size := &pb.RaftEnvelope{}, 0
	for _, m := range o.messages {
		if size >= envelopeSize {
			if err := stream.Send(envelope); err != nil {
				return err
			}
			envelope, size = &pb.RaftEnvelope{}, 0
		}
		encoded, err := proto.Marshal(m)
		if err != nil {
			return err
		}
		envelope.Messages = append(envelope.Messages, encoded)
		size += len(encoded)
	}
	if size == 0 && o.held == nil && !o.hurry {
		return nil
	}
	envelope.Held, envelope.Hurry = o.held, o.hurry
	return stream.Send(envelope)
}
