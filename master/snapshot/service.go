package snapshot

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/proto/pb"
)

// Register serves operators. current returns the Manager of this reign, or fails
// with masters.NotLeader.
func Register(server *grpc.Server, current func() (*Manager, error)) {
	pb.RegisterSnapshotAdminServer(server, service{current: current})
}

type service struct {
	pb.UnimplementedSnapshotAdminServer
	current func() (*Manager, error)
}

// serve sends the caller to the next master if the reign ends during the call.
func serve[T any](s service, call func(*Manager) (*T, error)) (*T, error) {
	m, err := s.current()
	if err != nil {
		return nil, err
	}
	answer, err := call(m)
	if _, refused := status.FromError(err); !refused || err != nil && m.reign.Err() != nil {
		return nil, masters.NotLeader("")
	}
	return answer, err
}

func (s service) CreateSnapshot(ctx context.Context, r *pb.CreateSnapshotRequest) (*pb.Snapshot, error) {
	return serve(s, func(m *Manager) (*pb.Snapshot, error) {
		return m.Create(ctx, &pb.Snapshot{Name: r.Name, Token: r.Token})
	})
}

func (s service) DeleteSnapshot(_ context.Context, listed *pb.Snapshot) (*pb.SnapshotsChanged, error) {
	return serve(s, func(m *Manager) (*pb.SnapshotsChanged, error) { return &pb.SnapshotsChanged{}, m.Delete(listed) })
}

func (s service) ListSnapshots(context.Context, *pb.ListSnapshotsRequest) (*pb.SnapshotList, error) {
	return serve(s, (*Manager).List)
}

func (s service) SetSnapshotSchedule(_ context.Context, r *pb.SnapshotSchedule) (*pb.SnapshotsChanged, error) {
	return serve(s, func(m *Manager) (*pb.SnapshotsChanged, error) { return &pb.SnapshotsChanged{}, m.SetSchedule(r) })
}
