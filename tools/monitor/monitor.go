// Package monitor is a daemon's HTTP port.
package monitor

import (
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const (
	headerTimeout = 10 * time.Second
	idleTimeout   = time.Minute
)

// Serve answers on addr in the background until the returned function is called.
// An empty addr serves nothing.
func Serve(addr string) (stop func(), err error) {
	if addr == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("--http: %w", err)
	}
	server := &http.Server{Handler: handler(), ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout}
	go func() { _ = server.Serve(listener) }() // It retries errors, and ends at Close.
	return func() { server.Close() }, nil
}

func handler() http.Handler {
	profiles := http.NewServeMux()
	profiles.HandleFunc("/debug/pprof/", pprof.Index)
	profiles.HandleFunc("/debug/pprof/profile", pprof.Profile)
	profiles.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	profiles.HandleFunc("/debug/pprof/trace", pprof.Trace)

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.Handle("GET /metrics", promhttp.Handler())
	mux.Handle("/debug/pprof/", loopbackOnly(profiles))
	return mux
}

func loopbackOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if caller, err := netip.ParseAddrPort(r.RemoteAddr); err != nil || !caller.Addr().IsLoopback() {
			http.Error(w, "profiles are served only over loopback", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
