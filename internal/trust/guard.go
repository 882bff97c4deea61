package trust

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// Interceptor runs around a gRPC call. request is the message of a unary call, and
// nil for a stream.
type Interceptor func(ctx context.Context, method string, request any, call func() error) error

// Intercept applies an Interceptor to all methods of a server.
func Intercept(around Interceptor) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
			err = around(ctx, info.FullMethod, request, func() (err error) {
				reply, err = handler(ctx, request)
				return err
			})
			return reply, err
		}),
		grpc.ChainStreamInterceptor(func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
			return around(stream.Context(), info.FullMethod, nil, func() error { return handler(server, stream) })
		}),
	}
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
func guard(ctx context.Context, _ string, _ any, call func() error) error {
	if credential := Caller(ctx); credential != nil {
		return status.Error(codes.PermissionDenied, credential.errNeedsKey().Error())
	}
	return call()
}
