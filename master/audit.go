package master

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/pb"
)

const maxLoggedRequest = 1024

// routine has the calls that daemons make to each other, and those that are polled.
var routine = []string{
	pb.Raft_Deliver_FullMethodName, pb.Raft_Install_FullMethodName, pb.Raft_Describe_FullMethodName,
	pb.Nodes_Introduce_FullMethodName, pb.Nodes_Attend_FullMethodName, pb.Admin_Status_FullMethodName,
}

func isRoutine(method string) bool {
	name := path.Base(method)
	return slices.Contains(routine, method) || strings.HasPrefix(name, "List") || strings.HasPrefix(name, "Get") && method != pb.Watch_GetConsole_FullMethodName
}

// audit logs every call that is not routine, and the refused ones of restricted clients.
// Those could flood the log, so they are limited.
func (s *Server) audit() trust.Interceptor {
	refusals := rate.NewLimiter(1, 100)
	return func(ctx context.Context, method string, call func() (any, error)) error {
		led := s.service.Load() != nil
		request, err := call()
		switch credential := trust.Caller(ctx); {
		case credential != nil:
			if refusals.Allow() {
				s.auditEntry(ctx, method, credential.Name).Warn("refused an administrative action")
			}
		case isRoutine(method), !led && status.Code(err) == codes.Unavailable: // The caller goes on to the leader.
		default:
			entry := s.auditEntry(ctx, method, "cluster key")
			if message, ok := request.(proto.Message); ok {
				// Paths are bytes, which this quotes and JSON would turn into base64.
				text := prototext.MarshalOptions{}.Format(message)
				entry = entry.WithField("request", text[:min(len(text), maxLoggedRequest)])
			}
			if err != nil {
				entry = entry.WithField(logrus.ErrorKey, status.Convert(err).Message())
			}
			entry.Info("administrative action")
		}
		return err
	}
}

func (s *Server) auditEntry(ctx context.Context, method, credential string) *logrus.Entry {
	fields := logrus.Fields{"action": path.Base(method), "credential": credential}
	if p, ok := peer.FromContext(ctx); ok {
		fields["from"] = p.Addr.String()
	}
	return s.config.Log.WithFields(fields)
}
