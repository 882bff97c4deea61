package trust

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// Interceptor runs around a gRPC call. call also returns the request, unless the
// client sends a stream of them.
type Interceptor func(ctx context.Context, method string, call func() (request any, err error)) error

// Intercept applies an Interceptor to all methods of a server.
func Intercept(around Interceptor) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
			err = around(ctx, info.FullMethod, func() (_ any, err error) {
				reply, err = handler(ctx, request)
				return request, err
			})
			return reply, err
		}),
		grpc.ChainStreamInterceptor(func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			return around(stream.Context(), info.FullMethod, func() (any, error) {
				if info.IsClientStream {
					return nil, handler(server, stream)
				}
				noted := &notedStream{ServerStream: stream}
				err := handler(server, noted)
				return noted.request, err
			})
		}),
	}
}

// notedStream remembers the request of a call whose replies are a stream.
type notedStream struct {
	grpc.ServerStream
	request any
}

func (s *notedStream) RecvMsg(request any) error {
	s.request = request
	return s.ServerStream.RecvMsg(request)
}

// Caller returns the credential behind a gRPC call, or nil for the cluster key.
func Caller(ctx context.Context) *Credential {
	if p, ok := peer.FromContext(ctx); ok {
		if info, ok := p.AuthInfo.(authInfo); ok {
			return info.peer
		}
	}
	return &Credential{Name: "unknown"}
}

// guard closes every method to restricted clients, who get all that they need
// through their sessions.
func guard(ctx context.Context, _ string, call func() (any, error)) error {
	if credential := Caller(ctx); credential != nil {
		return status.Error(codes.PermissionDenied, credential.errNeedsKey().Error())
	}
	_, err := call()
	return err
}
