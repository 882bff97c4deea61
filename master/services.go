package master

import (
	"context"
	"net"

	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/proto/stream"
)

// attach passes a client on to the current reign, or to the leader.
func (s *Server) attach(socket net.Conn, credential *trust.Credential) {
	conn := stream.New(socket)
	defer conn.Close()
	defer context.AfterFunc(s.ctx, func() { _ = conn.Close() })()
	var first pb.ToMaster
	if conn.Receive(&first) != nil || first.Hello == nil {
		return
	}
	if service := s.service.Load(); service != nil {
		service.Attach(conn, credential, first.Hello)
	} else {
		conn.Send(&pb.ToClient{Leader: new(s.replica.Leader())})
	}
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
