package main

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/proto/pb"
)

// streamSilence is how long a master may pause in the middle of a long answer.
const streamSilence = 2 * time.Minute

var errSilentMaster = status.Error(codes.DeadlineExceeded, "the master does not answer")

// follow passes each message of a long answer to take. It waits for a leader as
// ask does, but fails if the answer breaks off, since take has seen a part of it.
func follow[T any](ctx context.Context, s *adminSettings,
	open func(context.Context, pb.AdminClient) (grpc.ServerStreamingClient[T], error), take func(*T) error,
) error {
	addrs, err := s.masters()
	if err != nil {
		return err
	}
	key, err := s.key()
	if err != nil {
		return err
	}
	pool := masters.New(key, addrs)
	defer pool.Close()
	searching, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	var leader *grpc.ClientConn
	err = pool.Do(searching, func(ctx context.Context, conn *grpc.ClientConn) error {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		leader = conn
		_, err := pb.NewAdminClient(conn).Status(ctx, &pb.StatusRequest{})
		return err
	})
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	watchdog := time.AfterFunc(streamSilence, func() { stop(errSilentMaster) })
	defer watchdog.Stop()
	stream, err := open(ctx, pb.NewAdminClient(leader))
	for err == nil {
		var message *T
		if message, err = stream.Recv(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			watchdog.Stop()
			err = take(message)
			watchdog.Reset(streamSilence)
		}
	}
	if cause := context.Cause(ctx); cause != nil {
		err = cause
	}
	if status.Code(err) == codes.Unavailable {
		return errors.New("the master stopped or no longer leads; run the command again")
	}
	return errors.New(status.Convert(err).Message())
}
