package watching_test

import (
	"encoding/json"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/tools/report"
)

func shipped(t *testing.T, name string) string {
	return filepath.Join(cluster.SourceDir(t), "tools/packaging/monitoring", name)
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.Command("promtool", args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	promtool(t, "", "check", "config", shipped(t, "prometheus.yml"))
	promtool(t, "", "test", "rules", shipped(t, "alerts_test.yml"))
	tests := string(probe.Get(t, shipped(t, "alerts_test.yml")))
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllSubmatch(probe.Get(t, shipped(t, "alerts.yml")), -1) {
		require.Contains(t, tests, `"`+string(alert[1])+`"`, "no test makes this alert fire")
	}
}

func TestDashboardQueriesParse(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal(probe.Get(t, shipped(t, "dashboard.json")), &dashboard))
	require.NotEmpty(t, dashboard.Panels)
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules += "  - {record: query, expr: " + strconv.Quote(strings.ReplaceAll(target.Expr, "$__rate_interval", "1m")) + "}\n"
		}
	}
	file := filepath.Join(t.TempDir(), "rules.yml")
	probe.Put(t, file, rules)
	promtool(t, "", "check", "rules", "--lint=none", file)
}

// metric adds a series up over some daemons.
func metric(t *testing.T, series string, daemons ...*cluster.Process) (sum float64) {
	t.Helper()
	for _, p := range daemons {
		_, page := get(t, p, "/metrics")
		found := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(series) + ` (.*)`).FindStringSubmatch(page)
		require.NotNil(t, found, "%s has no %s", p.Name, series)
		value, err := strconv.ParseFloat(found[1], 64)
		require.NoError(t, err)
		sum += value
	}
	return sum
}

func requireSoundMetrics(t *testing.T, daemons ...*cluster.Process) {
	all := ""
	for _, p := range daemons {
		_, page := get(t, p, "/metrics")
		promtool(t, page, "check", "metrics")
		for line := range strings.Lines(page) {
			require.Regexp(t, `^(# |dfs_)`, line)
		}
		all += page
	}
	require.NotContains(t, all, "secret")
	manual := filepath.Join(cluster.SourceDir(t), "docs/monitoring.md")
	for _, file := range []string{shipped(t, "alerts.yml"), shipped(t, "alerts_test.yml"), shipped(t, "dashboard.json"), manual} {
		for _, name := range regexp.MustCompile(`\bdfs_\w+[a-z]\b`).FindAll(probe.Get(t, file), -1) {
			require.True(t, regexp.MustCompile(`(?m)^(# TYPE )?`+string(name)+`[ {]`).MatchString(all), "%s names %s, which no daemon has", file, name)
		}
	}
}

func TestMetricsAndStatusFollowTheCluster(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	master, a, b := c.Masters[0], c.Mount(), c.Mount("noshortcircuit")
	for _, p := range append(c.Servers(), a.Process, b.Process) {
		awaitReadiness(t, c, p, http.StatusOK)
	}
	for _, finding := range status(t, c).Findings {
		require.Contains(t, finding.Problem, "% full") // as the disk under the test may be
	}

	probe.Put(t, a.Path("secret"), probe.Noise(1, mib))
	probe.Get(t, b.Path("secret"))
	probe.Put(t, a.Path("secret"), probe.Noise(2, mib))
	require.GreaterOrEqual(t, metric(t, "dfs_chunkd_written_bytes_total", c.Chunkds...), 6.0*mib)
	require.GreaterOrEqual(t, metric(t, `dfs_chunkd_read_bytes_total{reader="local"}`, c.Chunkds...), 1.0*mib)
	require.Zero(t, metric(t, `dfs_chunkd_read_bytes_total{reader="remote"}`, c.Chunkds...))
	require.Positive(t, metric(t, "dfs_client_local_reads_total", b.Process))
	require.Positive(t, metric(t, "dfs_client_read_seconds_count", b.Process))
	require.Positive(t, metric(t, "dfs_client_recalls_total", b.Process))
	require.Positive(t, metric(t, "dfs_master_recalls_total", master))
	requireSoundMetrics(t, master, c.Chunkds[0], a.Process)

	c.Await("top shows the writer first, and the chunkds at work", func() bool {
		probe.Put(t, b.Path("busy"), probe.Noise(3, mib))
		top := ask[report.Cluster](t, c, "top")
		return strings.HasSuffix(top.Clients[0].Name, b.Dir) && top.Clients[0].Rates.WrittenBytes > 0 && top.Nodes[0].Rates.WrittenBytes > 0
	})
	require.Regexp(t, `(?s)CLIENT +READ/S.*`+b.Dir+`.*CHUNKD.*`+c.Chunkds[2].Addr, c.Shell("dfs top"))
	require.Positive(t, metric(t, "dfs_cluster_call_seconds_count", master))

	c.Chunkds[1].Kill()
	c.Await("status notices", func() bool { return status(t, c).LiveChunkds == 2 })
	require.NotEqual(t, report.Healthy, status(t, c).Health)
	require.Regexp(t, `WARNING: chunkd `+c.Chunkds[1].Addr+`: (silent|dead)\n  .*dfs node`, c.Shell("dfs status"))
	require.EqualValues(t, 2, metric(t, `dfs_cluster_chunkds{health="live"}`, master))

	master.Kill()
	for _, p := range []*cluster.Process{c.Chunkds[0], a.Process} {
		awaitReadiness(t, c, p, http.StatusServiceUnavailable)
		code, _ := get(t, p, "/healthz")
		require.Equal(t, http.StatusOK, code)
	}
	require.Contains(t, c.Dfs("status", "--timeout", "100ms").Stderr, "a majority of the masters")
	master.Start()
	awaitReadiness(t, c, a.Process, http.StatusOK)
	require.Positive(t, metric(t, "dfs_client_reconnects_total", a.Process))
}
