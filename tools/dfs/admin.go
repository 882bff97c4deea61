package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/tools/term"
)

// attemptTimeout is how long one master gets before the next is tried.
const attemptTimeout = 3 * time.Second

// adminSettings are the flags of commands that make a call to the leader.
type adminSettings struct {
	settings
	timeout time.Duration
}

func (s *adminSettings) addFlags(cmd *cobra.Command) {
	s.timeout = 10 * time.Second
	cmd.Flags().Var((*term.DurationFlag)(&s.timeout), "timeout", "how long to wait for a leading master")
	s.addMasterFlag(cmd)
	s.addKeyFlag(cmd)
}

// ask runs a call that is safe to repeat on the leader.
func ask[T any](ctx context.Context, s *adminSettings, call func(context.Context, *grpc.ClientConn) (T, error)) (answer T, err error) {
	addrs, err := s.masters()
	if err != nil {
		return answer, err
	}
	key, err := s.key()
	if err != nil {
		return answer, err
	}
	pool := masters.New(key, addrs)
	defer pool.Close()
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	var last error
	err = pool.Do(ctx, func(ctx context.Context, conn *grpc.ClientConn) error {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		answer, last = call(ctx, conn)
		return last
	})
	if err != nil && err == last {
		return answer, errors.New(status.Convert(err).Message()) // The master's own words.
	}
	return answer, err
}
