package master

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/master/browse"
	"github.com/dfs/dfs/master/session"
	"github.com/dfs/dfs/proto/pb"
)

// watch shows the cluster to operators.
type watch struct {
	pb.UnimplementedWatchServer
	server *Server
}

func (w watch) GetOverview(context.Context, *pb.OverviewRequest) (*pb.Overview, error) {
	service, err := w.server.current()
	if err != nil {
		return nil, err
	}
	return w.server.overview(service)
}

func (s *Server) overview(service *session.Service) (*pb.Overview, error) {
	cluster, err := service.Blocks().Status()
	if err != nil {
		return nil, masters.NotLeader("")
	}
	cluster.Leader, cluster.Masters = s.config.Advertise, s.replica.Members()
	return &pb.Overview{
		Status: cluster, Masters: s.replica.Describe(), MasterFull: service.Full(), Clients: s.clients(service),
		NodeRates: s.recorder.activity.Load().Nodes, Repair: s.recorder.log.Repair(backlog(cluster), time.Now()),
	}, nil
}

func (s *Server) clients(service *session.Service) []*pb.ClientStatus {
	clients, rates := service.Clients(), s.recorder.activity.Load().Clients
	for _, c := range clients {
		c.Rates = rates[c.Id]
	}
	return clients
}

func (w watch) GetHistory(_ context.Context, request *pb.HistoryRequest) (*pb.History, error) {
	if _, err := w.server.current(); err != nil {
		return nil, err
	}
	return &pb.History{Samples: w.server.recorder.log.After(request.GetAfterMillis())}, nil
}

func (w watch) ListClients(ctx context.Context, request *pb.ListClientsRequest) (*pb.ClientList, error) {
	service, err := w.server.current()
	if err != nil {
		return nil, err
	}
	clients := w.server.clients(service)
	if id := request.GetId(); id != 0 {
		if clients = slices.DeleteFunc(clients, func(c *pb.ClientStatus) bool { return c.Id != id }); len(clients) == 0 {
			return nil, w.failure(session.ErrNoSuchClient)
		}
	}
	service.Survey(ctx, clients, int(request.GetLimit()))
	var files []*pb.OpenFile
	for _, c := range clients {
		files = append(files, c.Open.List...)
	}
	browser(service).Name(files)
	return &pb.ClientList{Clients: clients}, nil
}

func (w watch) EvictClient(ctx context.Context, request *pb.EvictClientRequest) (*pb.EvictClientReply, error) {
	service, err := w.server.current()
	if err != nil {
		return nil, err
	}
	return &pb.EvictClientReply{}, w.failure(service.Evict(ctx, request.GetId()))
}

func (w watch) GetPage(_ context.Context, request *pb.PageRequest) (*pb.Page, error) {
	service, err := w.server.current()
	if err != nil {
		return nil, err
	}
	page, err := browser(service).Page(request)
	return page, w.failure(err)
}

func browser(service *session.Service) browse.Browser {
	return browse.Browser{Update: service.Update, Copies: service.Blocks().Copies}
}

func (w watch) GetConsole(context.Context, *pb.ConsoleRequest) (*pb.Console, error) {
	return &pb.Console{Address: w.server.config.HTTP, Now: time.Now().Unix()}, nil
}

func (w watch) failure(err error) error {
	if errors.Is(err, session.ErrNoSuchClient) || errors.As(err, new(syscall.Errno)) {
		return status.Error(codes.NotFound, err.Error())
	}
	return admin{server: w.server}.failure(err)
}
