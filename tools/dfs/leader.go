package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/tools/files"
	"github.com/dfs/dfs/tools/term"
)

const (
	// attemptTimeout is how long one master gets before the next is tried.
	attemptTimeout = 3 * time.Second
	// streamSilence is how long a master may pause in the middle of a long answer.
	streamSilence = 2 * time.Minute
)

var errSilentMaster = status.Error(codes.DeadlineExceeded, "the master does not answer")

// leaderSettings are the flags of commands that make a call to the leader.
type leaderSettings struct {
	settings
	timeout time.Duration
}

func (s *leaderSettings) addFlags(cmd *cobra.Command) {
	s.timeout = 10 * time.Second
	cmd.Flags().Var((*term.DurationFlag)(&s.timeout), "timeout", "how long to wait for a leading master")
	s.addMasterFlag(cmd)
	s.addKeyFlag(cmd)
}

func (s *leaderSettings) pool() (*masters.Pool, error) {
	addrs, err := s.masters()
	if err != nil {
		return nil, err
	}
	key, err := s.key()
	if err != nil {
		return nil, err
	}
	return masters.New(key, addrs), nil
}

// onLeader tries a call on one master after another, until the timeout.
func (s *leaderSettings) onLeader(ctx context.Context, pool *masters.Pool, call func(context.Context, *grpc.ClientConn) error) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	return pool.Do(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		return call(ctx, conn)
	})
}

// ask runs a call that is safe to repeat on the leader.
func ask[T any](ctx context.Context, s *leaderSettings, call func(context.Context, *grpc.ClientConn) (T, error)) (answer T, err error) {
	pool, err := s.pool()
	if err != nil {
		return answer, err
	}
	defer pool.Close()
	var last error
	err = s.onLeader(ctx, pool, func(ctx context.Context, conn *grpc.ClientConn) error {
		answer, last = call(ctx, conn)
		return last
	})
	if err != nil && err == last {
		return answer, errors.New(status.Convert(err).Message()) // The master's own words.
	}
	return answer, err
}

// follow passes each message of a long answer to take. It waits for a leader as
// ask does, but fails if the answer breaks off, since take has seen a part of it.
func follow[T any](ctx context.Context, s *leaderSettings,
	open func(context.Context, pb.AdminClient) (grpc.ServerStreamingClient[T], error), take func(*T) error,
) error {
	pool, err := s.pool()
	if err != nil {
		return err
	}
	defer pool.Close()
	var leader *grpc.ClientConn
	err = s.onLeader(ctx, pool, func(ctx context.Context, conn *grpc.ClientConn) error {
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

// withClient lends a session with the process's user and umask.
func (s *leaderSettings) withClient(ctx context.Context, work func(*client.Client) error) error {
	return s.withSession(ctx, s.timeout, client.Config{Umask: new(fs.FileMode(files.Umask()))}, work)
}

// withSession lends a session. The timeout bounds its start and its end, not the work.
func (s *settings) withSession(ctx context.Context, timeout time.Duration, config client.Config, work func(*client.Client) error) error {
	connecting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	config.Masters, config.KeyFile, config.Log = s.masterList, s.keyFile, s.logger()
	c, err := client.Connect(connecting, config)
	if err != nil {
		return err
	}
	err = work(c)
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	return errors.Join(err, c.Close(closing))
}
