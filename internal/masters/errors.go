package masters

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// ErrClosed is the result of a call on a closed Pool.
var ErrClosed = errors.New("connections to the masters are closed")

// NotLeader is the error that a master returns when it does not lead.
// leaderAddr is empty if it knows of no leader.
func NotLeader(leaderAddr string) error {
	refusal := status.New(codes.Unavailable, "this master is not the leader")
	hinted, err := refusal.WithDetails(wrapperspb.String(leaderAddr))
	if err != nil {
		return refusal.Err()
	}
	return hinted.Err()
}

func leaderHint(err error) string {
	for _, detail := range status.Convert(err).Details() {
		if addr, ok := detail.(*wrapperspb.StringValue); ok {
			return addr.Value
		}
	}
	return ""
}

func isOutage(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.DeadlineExceeded || errors.Is(err, context.DeadlineExceeded)
}

// plainError words a gRPC error for people, and still unwraps to it.
type plainError struct{ error }

func (e plainError) Unwrap() error { return e.error }

func (e plainError) Error() string {
	text := status.Convert(e.error).Message()
	if _, cause, ok := strings.Cut(text, `desc = "transport: `); ok {
		text = strings.TrimSuffix(cause, `"`)
	}
	text = strings.TrimPrefix(text, "Error while dialing: ")
	return strings.TrimPrefix(text, "authentication handshake failed: ")
}
