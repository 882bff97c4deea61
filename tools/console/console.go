// Package console is the web console. It only reads, and asks the leader as the dfs
// command does, so it works on any master.
package console

import (
	"context"
	"crypto/tls"
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"net/url"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/tools/monitor"
)

const (
	// patience is how long a request waits for a leader.
	patience = 8 * time.Second
	// attemptTimeout is how long one master gets before the next is tried.
	attemptTimeout = 4 * time.Second

	// Trusted types make the browser refuse to turn any string into markup.
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)

//go:embed assets
var embedded embed.FS

// Console serves the pages, which hold no data, to anybody, and the data to those who are logged in.
type Console struct {
	Certificate tls.Certificate

	tokens signer
	pool   *masters.Pool
	mux    *http.ServeMux
}

// New returns the console of the master at an address.
func New(key *trust.Key, master string) (*Console, error) {
	tokens, err := newSigner(key)
	if err != nil {
		return nil, err
	}
	certificate, err := newCertificate(key)
	if err != nil {
		return nil, err
	}
	assets, err := fs.Sub(embedded, "assets")
	if err != nil {
		return nil, err
	}
	c := &Console{Certificate: certificate, tokens: tokens, pool: masters.New(key, []string{master}), mux: http.NewServeMux()}
	c.mux.Handle("GET /", http.FileServerFS(assets))
	c.mux.HandleFunc("GET /login", c.logIn)
	c.mux.Handle("POST /logout", http.NewCrossOriginProtection().Handler(http.HandlerFunc(c.logOut)))
	for name, ask := range map[string]question{
		"cluster": askCluster, "history": askHistory, "clients": askClients, "files": askFiles, "snapshots": askSnapshots, "quotas": askQuotas,
	} {
		c.mux.Handle("GET /api/"+name, c.answer(ask))
	}
	return c, nil
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	if r.TLS == nil && !monitor.FromLoopback(r) {
		http.Redirect(w, r, "https://"+r.Host+"/", http.StatusSeeOther)
		return
	}
	c.mux.ServeHTTP(w, r)
}

// question makes calls to the leader that are safe to repeat.
type question func(context.Context, *grpc.ClientConn, url.Values) (any, error)

func (c *Console) answer(ask question) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !c.loggedIn(r) {
			http.Error(w, "Run `dfs console` for a login link.", http.StatusUnauthorized)
			return
		}
		query, err := url.ParseQuery(r.URL.RawQuery)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), patience)
		defer cancel()
		var answer any
		err = c.pool.Do(ctx, func(ctx context.Context, conn *grpc.ClientConn) (err error) {
			ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
			defer cancel()
			answer, err = ask(ctx, conn, query)
			return err
		})
		switch status.Code(err) {
		case codes.OK:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(answer) // Only the browser's leaving makes it fail.
		case codes.NotFound:
			http.Error(w, status.Convert(err).Message(), http.StatusNotFound)
		case codes.InvalidArgument:
			http.Error(w, status.Convert(err).Message(), http.StatusBadRequest)
		default:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	}
}
