package monitor

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestProfilesAreForLoopbackOnly(t *testing.T) {
	get := func(caller, path string) int {
		request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		request.RemoteAddr = caller
		handler().ServeHTTP(response, request)
		return response.Code
	}
	require.Equal(t, http.StatusOK, get("127.0.0.1:1", "/debug/pprof/heap"))
	require.Equal(t, http.StatusOK, get("[::1]:1", "/debug/pprof/"))
	require.Equal(t, http.StatusForbidden, get("192.0.2.1:1", "/debug/pprof/heap"))
	require.Equal(t, http.StatusOK, get("192.0.2.1:1", "/healthz"))
}
