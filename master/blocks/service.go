package blocks

import (
	"context"
	"net/netip"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/proto/pb"
)

// Register serves chunkds, and operators who manage them. current returns the
// Manager of this reign, or fails with masters.NotLeader.
func Register(server *grpc.Server, current func() (*Manager, error)) {
	s := &service{current: current}
	pb.RegisterNodesServer(server, s)
	pb.RegisterNodeAdminServer(server, s)
}

type service struct {
	pb.UnimplementedNodesServer
	pb.UnimplementedNodeAdminServer
	current func() (*Manager, error)
}

func (s *service) Introduce(ctx context.Context, r *pb.Registration) (*pb.Introduction, error) {
	m, err := s.current()
	if err != nil {
		return nil, err
	}
	if _, err := m.admit(ctx, r, peerAddress(ctx)); err != nil {
		return nil, err
	}
	return &pb.Introduction{Cluster: m.host.ClusterID()}, nil
}

func (s *service) Attend(stream pb.Nodes_AttendServer) error {
	m, err := s.current()
	if err != nil {
		return err
	}
	return m.attend(stream, peerAddress(stream.Context()))
}

func (s *service) ChangeNode(ctx context.Context, change *pb.NodeChange) (*pb.NodeStatus, error) {
	m, err := s.current()
	if err != nil {
		return nil, err
	}
	node, err := m.ChangeNode(ctx, change)
	return node, outage(err)
}

// peerAddress is invalid unless the call came over IP.
func peerAddress(ctx context.Context) netip.Addr {
	var addr netip.AddrPort
	if p, ok := peer.FromContext(ctx); ok {
		addr, _ = netip.ParseAddrPort(p.Addr.String())
	}
	return addr.Addr()
}

// dialed is this master's address as the caller spells it.
func dialed(ctx context.Context) string {
	return strings.Join(metadata.ValueFromIncomingContext(ctx, ":authority"), "")
}

// outage makes an error without a gRPC code, which is that of a reign that ends,
// one that sends the caller to the next master.
func outage(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	return status.Error(codes.Unavailable, err.Error())
}
