package master

import (
	"context"

	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/proto/pb"
)

// sessions passes clients on to the current reign.
type sessions struct {
	pb.UnimplementedSessionsServer
	server *Server
}

func (s sessions) Attach(stream pb.Sessions_AttachServer) error {
	service, err := s.server.current()
	if err != nil {
		return err
	}
	return service.Attach(stream)
}

type admin struct {
	pb.UnimplementedAdminServer
	server *Server
}

func (a admin) Status(context.Context, *pb.StatusRequest) (*pb.ClusterStatus, error) {
	blockMap, err := a.server.blockMap()
	if err != nil {
		return nil, err
	}
	status, err := blockMap.Status()
	if err != nil {
		return nil, masters.NotLeader("")
	}
	status.Leader, status.Masters = a.server.config.Advertise, a.server.replica.Members()
	return status, nil
}
