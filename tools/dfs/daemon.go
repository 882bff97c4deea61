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

// warnOfLoopbackName catches Debian's way of giving a host's own name the address 127.0.1.1.
func warnOfLoopbackName(listen string, bound *net.TCPAddr) {
	if host, _, _ := net.SplitHostPort(listen); bound.IP.IsLoopback() && net.ParseIP(host) == nil && host != "localhost" {
		logrus.Warnf("%s is %s on this machine, so no other can connect; use --listen :%d --advertise %s", host, bound.IP, bound.Port, listen)
	}
}

// starter starts a server, and has the HTTP port report on it.
type starter func(net.Listener, *monitor.Port, *trust.Key, logrus.FieldLogger) (service, error)

// runServer is what the master and chunkd commands have in common.
func runServer(ctx context.Context, s *settings, listen string, start starter) error {
	key, err := s.key()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	warnOfLoopbackName(listen, listener.Addr().(*net.TCPAddr))
	tuneHeap()
	port, err := monitor.Listen(s.http)
	if err != nil {
		return err
	}
	defer port.Close()
	server, err := start(listener, port, key, s.logger())
	if err != nil {
		return err
	}
	reportReady()
	return supervise(ctx, server)
}
