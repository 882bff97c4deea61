package replica

import (
	"context"
	"errors"
	"io"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/dfs/dfs/master/replica/store"
	"github.com/dfs/dfs/proto/pb"
)

// startSnapshot streams the store to a member, on a connection apart from the
// log's. The store may be newer than Raft asked for. It runs under mu.
func (r *Replica) startSnapshot(id uint64, p *peer, term uint64) {
	if p.snapshot {
		return // the report of that one will do for both
	}
	p.snapshot = true
	s, first := r.store, &pb.RaftSnapshotPart{Route: r.route(id), Term: term}
	r.workers.Go(func() {
		outcome := raft.SnapshotFinish
		err := r.call(p.address, func(client pb.RaftClient) error { return sendSnapshot(p.ctx, client, first, s) })
		if err != nil {
			outcome = raft.SnapshotFailure
			if p.ctx.Err() == nil {
				r.log.WithError(err).Warnf("cannot send a snapshot to the master at %s", p.address)
			}
			r.sleep(r.tuning.electionTimeout())
		}
		_ = r.do(func() { // a stopped replica has no use for the news
			p.snapshot = false
			r.raft.ReportSnapshot(id, outcome)
		})
	})
}

func sendSnapshot(ctx context.Context, client pb.RaftClient, first *pb.RaftSnapshotPart, s *store.Store) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := client.Install(ctx)
	if err != nil {
		return err
	}
	if err = stream.Send(first); err == nil {
		err = s.Dump(writerFunc(func(data []byte) (int, error) {
			return len(data), stream.Send(&pb.RaftSnapshotPart{Data: slices.Clone(data)})
		}))
	}
	if err == nil || errors.Is(err, io.EOF) {
		_, err = stream.CloseAndRecv()
	}
	return err
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

// partReader reads the bytes of a snapshot until ctx ends, even while the sender is frozen.
func partReader(ctx context.Context, stream pb.Raft_InstallServer) (_ io.Reader, release func()) {
	reader, writer := io.Pipe()
	go func() { // Recv fails once the handler has returned
		for {
			part, err := stream.Recv()
			if err == nil {
				_, err = writer.Write(part.Data)
			}
			if err != nil {
				writer.CloseWithError(err)
				return
			}
		}
	}()
	cancel := breakWhenDone(ctx, writer)
	return reader, func() {
		cancel()
		reader.CloseWithError(ErrClosed)
	}
}

// breakWhenDone makes both ends of a pipe fail when ctx ends.
func breakWhenDone(ctx context.Context, pipe *io.PipeWriter) (cancel func() bool) {
	return context.AfterFunc(ctx, func() { pipe.CloseWithError(context.Cause(ctx)) })
}

// incoming is a store that has arrived whole.
type incoming struct {
	store      *store.Store
	checkpoint *pb.RaftCheckpoint
}

func (s service) Install(stream pb.Raft_InstallServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if !s.r.installMu.TryLock() {
		return status.Error(codes.Unavailable, "another snapshot is arriving")
	}
	defer s.r.installMu.Unlock()
	parts, release := partReader(s.r.ctx, stream)
	defer release()
	if err := s.r.install(first.Route, first.Term, parts); err != nil {
		return err
	}
	return stream.SendAndClose(&pb.RaftReceipt{})
}

func (r *Replica) install(route *pb.RaftRoute, term uint64, parts io.Reader) error {
	var commit uint64
	if err := r.receive(route, func() { commit = r.state.Commit }); err != nil {
		return err
	}
	dump, err := store.ReadDump(parts)
	switch {
	case err != nil:
		return err
	case dump.Checkpoint.Cluster != route.Cluster || term == 0:
		return status.Error(codes.InvalidArgument, "the snapshot does not match its route")
	case dump.Checkpoint.Index <= commit:
		return nil // the leader's next message will show it that
	}
	s, err := dump.Load(r.storePath(dump.Checkpoint.Index), r.log)
	if err != nil {
		return err
	}
	unused, err := r.offer(route, term, &incoming{s, dump.Checkpoint})
	if unused != nil {
		err = errors.Join(err, unused.Destroy())
	}
	return err
}

// offer lets Raft choose between a new store and the present one, and returns
// the one that is no longer needed, if any.
func (r *Replica) offer(route *pb.RaftRoute, term uint64, offered *incoming) (unused *store.Store, err error) {
	r.storeMu.Lock()
	defer r.storeMu.Unlock()
	unused = offered.store
	err = r.receive(route, func() {
		old := r.store
		r.incoming = offered
		r.check(r.raft.Step(&raftpb.Message{
			Type: raftpb.MsgSnap.Enum(), From: &route.From, To: &route.To, Term: &term, Snapshot: snapshotOf(offered.checkpoint),
		}))
		r.advance()
		r.incoming = nil
		if r.store != old {
			unused = old
		}
	})
	if err != nil && unused != nil {
		// The log may name either store. The next start deletes the other.
		return nil, errors.Join(err, unused.Close())
	}
	return unused, err
}

// switchStore takes the incoming store, which Raft has accepted. It runs under
// storeMu and mu.
func (r *Replica) switchStore(snapshot *raftpb.Snapshot) error {
	r.store, r.saved = r.incoming.store, r.incoming.checkpoint
	r.head, r.backlog, r.backlogWeight = proto.CloneOf(r.saved), nil, 0
	r.state.Base = r.saved.Index
	r.membersChanged()
	return errors.Join(r.saveState(), r.entries.ApplySnapshot(snapshot))
}
