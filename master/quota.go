package master

import (
	"context"
	"errors"
	"syscall"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/proto/pb"
)

type quotas struct {
	pb.UnimplementedQuotasServer
	admin admin
}

func (q quotas) SetQuota(ctx context.Context, change *pb.QuotaChange) (*pb.QuotaChanged, error) {
	service, err := q.admin.server.current()
	if err != nil {
		return nil, err
	}
	err = service.SetQuota(ctx, change)
	if errors.As(err, new(syscall.Errno)) {
		return nil, status.Errorf(codes.InvalidArgument, "%q: %v", change.GetPath(), err)
	}
	return &pb.QuotaChanged{}, q.admin.failure(err)
}

func (q quotas) ListQuotas(_ *pb.ListQuotasRequest, stream pb.Quotas_ListQuotasServer) error {
	service, err := q.admin.server.current()
	if err != nil {
		return err
	}
	return q.admin.failure(service.Quotas(stream.Send))
}
