package master

import (
	"context"
	"errors"
	"slices"
	"syscall"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/master/fsck"
	"github.com/dfs/dfs/master/replica"
	"github.com/dfs/dfs/proto/packet/link"
	"github.com/dfs/dfs/proto/pb"
)

func (a admin) Check(request *pb.CheckRequest, stream pb.Admin_CheckServer) error {
	service, err := a.server.current()
	if err != nil {
		return err
	}
	config := fsck.Config{Update: service.Update, Copies: service.Blocks().Copies, Report: stream.Send}
	if request.GetDeep() {
		pool := link.NewPool(a.server.config.Key)
		defer pool.Close()
		config.Read = func(ctx context.Context, at *pb.Location, ranges []link.Range) ([]link.Miss, error) {
			return pool.Read(ctx, at, ranges, link.Limit(fsck.Patience))
		}
	}
	err = fsck.Check(stream.Context(), config, string(request.GetPath()))
	if errors.As(err, new(syscall.Errno)) {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	return a.failure(err)
}

func (a admin) Backup(_ *pb.BackupRequest, stream pb.Admin_BackupServer) error {
	return a.failure(a.server.replica.Backup(stream.Context(), backupWriter{stream}))
}

type backupWriter struct{ stream pb.Admin_BackupServer }

func (w backupWriter) Write(data []byte) (int, error) {
	return len(data), w.stream.Send(&pb.BackupChunk{Data: slices.Clone(data)})
}

func (a admin) RemoveMaster(ctx context.Context, request *pb.RemoveMasterRequest) (*pb.RemoveMasterReply, error) {
	return &pb.RemoveMasterReply{}, a.failure(a.server.replica.Remove(ctx, request.GetAddress()))
}

// failure sends the caller to the next leader if this reign has ended.
func (a admin) failure(err error) error {
	if errors.Is(err, replica.ErrDeposed) || errors.Is(err, replica.ErrClosed) {
		return masters.NotLeader(a.server.replica.Leader())
	}
	return err
}
