package monitor

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func get(p *Port, caller, path string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	request.RemoteAddr = caller
	p.mux.ServeHTTP(response, request)
	return response
}

func TestProfilesAreForLoopbackOnly(t *testing.T) {
	p := newPort()
	require.Equal(t, http.StatusOK, get(p, "127.0.0.1:1", "/debug/pprof/heap").Code)
	require.Equal(t, http.StatusOK, get(p, "[::1]:1", "/debug/pprof/").Code)
	require.Equal(t, http.StatusForbidden, get(p, "192.0.2.1:1", "/debug/pprof/heap").Code)
	require.Equal(t, http.StatusOK, get(p, "192.0.2.1:1", "/healthz").Code)
}

func TestReadinessFollowsTheDaemon(t *testing.T) {
	const caller = "192.0.2.1:1"
	p := newPort()
	require.Equal(t, http.StatusServiceUnavailable, get(p, caller, "/readyz").Code)

	trouble := errors.New("no master leads")
	p.Report(Daemon{Serving: func() error { return trouble }, measure: func(gatherer) {}})
	require.Equal(t, "no master leads\n", get(p, caller, "/readyz").Body.String())
	require.Contains(t, get(p, caller, "/metrics").Body.String(), "\ndfs_ready 0\n")

	trouble = nil
	require.Equal(t, http.StatusOK, get(p, caller, "/readyz").Code)
	require.Contains(t, get(p, caller, "/metrics").Body.String(), "\ndfs_ready 1\n")
}
