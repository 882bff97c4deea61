// Package monitor is a daemon's HTTP port: metrics, health checks, profiles, and
// on a master the web console.
package monitor

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const (
	requestTimeout = 10 * time.Second
	replyTimeout   = time.Minute
	idleTimeout    = time.Minute
	maxHeader      = 64 << 10
	// maxScrapes bounds the scrapes that wait for a hung disk.
	maxScrapes = 8
)

// Daemon is what a port reports on.
type Daemon struct {
	// Serving returns why the daemon is not ready.
	Serving func() error
	measure func(gatherer)
}

// Port is an HTTP server. The methods of a nil one do nothing.
type Port struct {
	addr        net.Addr
	server      *http.Server
	mux         *http.ServeMux
	registry    *prometheus.Registry
	daemons     atomic.Pointer[[]Daemon]
	certificate atomic.Pointer[tls.Certificate]
}

// Listen answers on addr in the background until Close. For an empty addr it returns nil.
func Listen(addr string) (*Port, error) {
	if addr == "" {
		return nil, nil
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("--http: %w", err)
	}
	p := newPort()
	p.addr = listener.Addr()
	p.server = &http.Server{
		Handler: p.mux, ReadTimeout: requestTimeout, WriteTimeout: replyTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeader,
		ErrorLog: log.New(io.Discard, "", 0), // Each browser that doubts the certificate would fill the log.
	}
	either := newEitherListener(listener, &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: p.getCertificate})
	go func() { _ = p.server.Serve(either) }() // It retries errors, and ends at Close.
	return p, nil
}

func newPort() *Port {
	p := &Port{mux: http.NewServeMux(), registry: prometheus.NewRegistry()}
	prometheus.WrapRegistererWithPrefix(prefix, p.registry).MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	profiles := http.NewServeMux()
	profiles.HandleFunc("/debug/pprof/", pprof.Index)
	profiles.HandleFunc("/debug/pprof/profile", pprof.Profile)
	profiles.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	profiles.HandleFunc("/debug/pprof/trace", pprof.Trace)

	p.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	p.mux.HandleFunc("GET /readyz", p.ready)
	p.mux.Handle("GET /metrics", promhttp.HandlerFor(p.registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	p.mux.Handle("/debug/pprof/", loopbackOnly(profiles))
	return p
}

// Addr is the address that the port is bound to, or empty.
func (p *Port) Addr() string {
	if p == nil {
		return ""
	}
	return p.addr.String()
}

// Close ends the server and its connections.
func (p *Port) Close() {
	if p != nil {
		p.server.Close()
	}
}

// Report adds the metrics of the process's daemons, one of a kind at most. Until
// it is called, the port says that they are starting.
func (p *Port) Report(daemons ...Daemon) {
	if p == nil {
		return
	}
	p.daemons.Store(&daemons)
	p.registry.MustRegister(collector(func(g gatherer) {
		g.gauge("ready", "Whether /readyz answers 200.", truth(p.serving() == nil))
		for _, d := range daemons {
			d.measure(g)
		}
	}))
}

// ServeConsole passes all other paths to console, and starts answering HTTPS too.
func (p *Port) ServeConsole(console http.Handler, certificate tls.Certificate) {
	p.certificate.Store(&certificate)
	p.mux.Handle("/", console)
}

func (p *Port) getCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if certificate := p.certificate.Load(); certificate != nil {
		return certificate, nil
	}
	return nil, errors.New("this port has no console, and speaks only HTTP")
}

func (p *Port) serving() error {
	daemons := p.daemons.Load()
	if daemons == nil {
		return errors.New("starting")
	}
	for _, d := range *daemons {
		if err := d.Serving(); err != nil {
			return err
		}
	}
	return nil
}

func (p *Port) ready(w http.ResponseWriter, _ *http.Request) {
	if err := p.serving(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// FromLoopback reports whether a request comes from this host's loopback interface.
func FromLoopback(r *http.Request) bool {
	caller, err := netip.ParseAddrPort(r.RemoteAddr)
	return err == nil && caller.Addr().IsLoopback()
}

func loopbackOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !FromLoopback(r) {
			http.Error(w, "profiles are served only over loopback", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}
