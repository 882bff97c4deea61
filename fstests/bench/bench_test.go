package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/tools/bench"
)

func TestMain(m *testing.M) { cluster.Main(m) }

func TestCommandOnMountsAndLibrary(t *testing.T) {
	c := cluster.Start(t, cluster.Config{})
	a, b := c.Mount(), c.Mount()
	for _, operands := range [][]string{{a.Dir, "--second", b.Dir}, {"--library", "/"}} {
		result := c.Dfs(append([]string{"bench", "--json", "--size=4MiB", "--files=30", "--jobs=2", "--time=20ms"}, operands...)...)
		require.Zero(t, result.Code, result.Stderr)
		var report bench.Report
		require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report))
		require.Len(t, report.Results, len(bench.Workloads()))
	}

	result := c.Dfs("bench", a.Dir, "--only=read-big", "--size=1MiB")
	require.Regexp(t, `^read-big +[0-9,.]+ MiB/s\n\n.*page cache`, result.Stdout, result.Stderr)
	left, err := os.ReadDir(b.Dir)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestTable(t *testing.T) {
	results := table{rounds: 3, systems: []system{{name: "dfs"}, {name: "p", peer: true}, {name: "q", peer: true}}}
	for _, factor := range []float64{9, 1, 0.5} {
		for name, rates := range map[string][]float64{"dfs": {2000, 80}, "p": {1000, 10}, "q": {500}} {
			for i, rate := range rates {
				results.add(name, []bench.Result{{Workload: []string{"read", "write"}[i], Unit: "MiB/s", Rate: rate * factor}})
			}
		}
	}
	var text strings.Builder
	results.print(&text)
	require.Equal(t, `| workload | unit | dfs | p | q | dfs / best peer |
| --- | --- | --: | --: | --: | --: |
| read | MiB/s | 2,000 | 1,000 | 500 | 2.00 |
| write | MiB/s | 80 | 10 | failed | 8.00 |
| geometric mean |  |  |  |  | 4.00 |
`, text.String())
}
