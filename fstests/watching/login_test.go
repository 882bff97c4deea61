package watching_test

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/network"
	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/tools/console"
)

func logIn(t *testing.T, transport *http.Transport, link string) *http.Cookie {
	t.Helper()
	response, body := fetch(t, transport, link)
	require.Equal(t, http.StatusSeeOther, response.StatusCode, body)
	cookie := response.Cookies()[0]
	require.True(t, cookie.HttpOnly)
	require.Equal(t, http.SameSiteStrictMode, cookie.SameSite)
	return cookie
}

func TestUpPrintsALinkAndNothingElseGetsIn(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, cluster.Config{})
	up := c.NewProcess("up", "up", "mnt", "--dir", "data")
	up.Start()
	c.Await("dfs up is up", func() bool { return strings.Contains(up.Log(), "Ctrl-C") })
	link := regexp.MustCompile(`http://(\S+)/login\?token=(\S+)`).FindStringSubmatch(up.Log())
	up.HTTP = link[1]
	cookie := logIn(t, new(http.Transport), link[0])
	code, body := get(t, up, "/api/cluster", cookie)
	require.Equal(t, http.StatusOK, code)
	require.Contains(t, body, `"live_chunkds":3`)

	for path, want := range map[string]int{
		"files?path=/nowhere": http.StatusNotFound, "files?path=/../..": http.StatusOK, "files?from=18446744073709551615": http.StatusOK,
		"files?from=-1": http.StatusBadRequest, "files?path=%zz": http.StatusBadRequest, "history?after=x": http.StatusBadRequest,
		"files?path=" + strings.Repeat("a/", 9000): http.StatusNotFound,
	} {
		code, body = get(t, up, "/api/"+path, cookie)
		require.Equal(t, want, code, "%.40s: %s", path, body)
	}
	for _, name := range []string{"cluster", "history", "clients", "files", "snapshots", "quotas"} {
		for _, value := range []string{"", link[2], "9" + cookie.Value} {
			code, _ = get(t, up, "/api/"+name, &http.Cookie{Name: cookie.Name, Value: value})
			require.Equal(t, http.StatusUnauthorized, code)
		}
	}

	key, err := trust.LoadKey(c.Dir + "/data/key")
	require.NoError(t, err)
	expired, err := console.NewLink(key, up.HTTP, time.Now().Add(-time.Second))
	require.NoError(t, err)
	foreign, err := console.NewLink(trust.NewKey(), up.HTTP, time.Now().Add(time.Hour))
	require.NoError(t, err)
	for _, bad := range []string{expired.URL, foreign.URL, link[0][:len(link[0])-1], strings.Replace(link[0], link[2], cookie.Value, 1)} {
		response, body := fetch(t, new(http.Transport), bad)
		require.Equal(t, http.StatusForbidden, response.StatusCode)
		require.Contains(t, body, "dfs console")
		require.Empty(t, response.Cookies())
	}
}

func TestConsoleUsesHTTPSOffLoopback(t *testing.T) {
	t.Parallel()
	probe.NeedRoot(t)
	c, host := cluster.New(t, cluster.Config{}), network.New(t, 1).Hosts[0]
	var link console.Link
	host.Run(t, func() {
		c.NewProcess("master", "master", "--dir", "m", "--listen", host.Addr+":7400", "--http", ":7401").Start()
	})
	c.Await("the master answers", func() bool {
		var result cluster.Result
		host.Run(t, func() { result = c.Dfs("console", "--json", "--master", host.Addr) })
		return json.Unmarshal([]byte(result.Stdout), &link) == nil
	})
	require.True(t, strings.HasPrefix(link.URL, "https://"+host.Addr+":7401/"), link.URL)

	transport := &http.Transport{
		DialContext: func(_ context.Context, kind, addr string) (conn net.Conn, err error) {
			host.Run(t, func() { conn, err = net.Dial(kind, addr) })
			return conn, err
		},
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
			if got := fmt.Sprintf("%X", sha256.Sum256(state.PeerCertificates[0].Raw)); got != strings.ReplaceAll(link.Fingerprint, ":", "") {
				return fmt.Errorf("the fingerprint is %s, not %s", got, link.Fingerprint)
			}
			return nil
		}},
	}
	cookie, site := logIn(t, transport, link.URL), host.Addr+":7401"
	require.True(t, cookie.Secure)
	response, _ := fetch(t, transport, "https://"+site+"/api/cluster", cookie)
	require.Equal(t, http.StatusOK, response.StatusCode)
	require.Contains(t, response.Header.Get("Content-Security-Policy"), "default-src 'none'")

	response, _ = fetch(t, transport, "http://"+site+"/api/cluster", cookie)
	require.Equal(t, "https://"+site+"/", response.Header.Get("Location"))
	response, _ = fetch(t, transport, "http://"+site+"/metrics")
	require.Equal(t, http.StatusOK, response.StatusCode)
}
