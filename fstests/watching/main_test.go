// Package watching_test tests what operators see: status, top, clients, metrics and the console.
package watching_test

import (
	"encoding/json"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/tools/report"
)

func TestMain(m *testing.M) { probe.Main(m) }

const mib = 1 << 20

// ask runs a dfs command with --json.
func ask[Report any](t *testing.T, c *cluster.Cluster, args ...string) (answer Report) {
	t.Helper()
	result := c.Dfs(append(args, "--json")...)
	require.Zero(t, result.Code, result.Stderr)
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &answer), result.Stdout)
	return answer
}

func status(t *testing.T, c *cluster.Cluster) report.Cluster {
	t.Helper()
	return ask[report.Cluster](t, c, "status")
}

// fetch follows no redirect.
func fetch(t *testing.T, transport *http.Transport, url string, cookies ...*http.Cookie) (*http.Response, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	for _, cookie := range cookies {
		request.AddCookie(cookie)
	}
	request.Close = true
	response, err := transport.RoundTrip(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response, string(body)
}

func get(t *testing.T, p *cluster.Process, path string, cookies ...*http.Cookie) (code int, body string) {
	t.Helper()
	response, body := fetch(t, new(http.Transport), "http://"+p.HTTP+path, cookies...)
	return response.StatusCode, body
}

func awaitReadiness(t *testing.T, c *cluster.Cluster, p *cluster.Process, want int) {
	t.Helper()
	c.Await(p.Name+" answers "+http.StatusText(want), func() bool {
		code, _ := get(t, p, "/readyz")
		return code == want
	})
}
