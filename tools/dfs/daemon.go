package main

import (
	"cmp"
	"context"
	"net"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/sirupsen/logrus"

	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/tools/monitor"
)

// service is a running master, chunkd or mount.
type service interface {
	Done() <-chan struct{}
	Err() error
	Close() error
}

// supervise runs s until it stops by itself or ctx ends.
func supervise(ctx context.Context, s service) error {
	select {
	case <-ctx.Done():
		return s.Close()
	case <-s.Done():
		return cmp.Or(s.Err(), s.Close())
	}
}

// reportReady tells systemd, if it is waiting. A server does so once it holds its directories and
// its port. It does not wait for a leader, or the first of three machines would never finish starting.
func reportReady() {
	if _, err := daemon.SdNotify(true, daemon.SdNotifyReady); err != nil {
		logrus.WithError(err).Warn("cannot tell the service manager that the daemon is ready")
	}
}

// runServer is what the master and chunkd commands have in common.
func runServer(ctx context.Context, s *settings, listen string, start func(net.Listener, *trust.Key, logrus.FieldLogger) (service, error)) error {
	key, err := s.key()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	tuneHeap()
	stopMonitor, err := monitor.Serve(s.http)
	if err != nil {
		return err
	}
	defer stopMonitor()
	server, err := start(listener, key, s.logger())
	if err != nil {
		return err
	}
	reportReady()
	return supervise(ctx, server)
}
