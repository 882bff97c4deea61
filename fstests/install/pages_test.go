package install_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
)

var (
	// A step is a block of shell whose first line names machines. A block of text
	// right after it is part of its output, with … for whatever varies.
	stepPattern = regexp.MustCompile("(?s)```sh\n# on ([^\n]*)\n(.*?)```\n(?:\n```text\n(.*?)```)?")
	namePattern = regexp.MustCompile(`\bm\d\b`)
)

func readPage(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(cluster.SourceDir(t), name))
	require.NoError(t, err)
	return string(text)
}

// follow types the steps of a page on three new machines, which it returns.
// Like a reader, it repeats a step that shows its output until that appears.
func follow(t *testing.T, page string) []*machine {
	machines, byName := newMachines(t, 3), map[string]*machine{}
	for _, m := range machines {
		byName[m.name] = m
	}
	providePackage(machines)
	for _, step := range stepPattern.FindAllStringSubmatch(page, -1) {
		names, script, output := namePattern.FindAllString(step[1], -1), step[2], step[3]
		require.NotEmpty(t, names, step[0])
		for _, name := range names {
			if output == "" {
				byName[name].run(script)
			} else {
				byName[name].await(script, outputPattern(output))
			}
		}
	}
	return machines
}

func outputPattern(output string) string {
	pieces := strings.Split(output, "…")
	for i, piece := range pieces {
		pieces[i] = strings.Join(strings.Fields(regexp.QuoteMeta(piece)), `\s+`)
	}
	return "(?s)" + strings.Join(pieces, ".*")
}

func requireMonitored(m1 *machine) {
	m1.await(`promtool query instant http://localhost:9090 'sum(up{job="dfs"})'`, `=> 6 @`)
	m1.await(`curl -fsS http://localhost:9090/api/v1/rules`, `"type":"alerting"`)
}

func TestTheReadmeLeadsToAMonitoredCluster(t *testing.T) {
	t.Parallel()
	machines := follow(t, readPage(t, "README.md"))
	machines[0].run(`head -c 3M /dev/urandom >noise; cp noise /mnt/dfs`)
	for _, m := range machines {
		m.run(`cmp noise /mnt/dfs/noise`)
	}
	requireMonitored(machines[0])
}

func TestTheClusterGuide(t *testing.T) {
	t.Parallel()
	page := readPage(t, "docs/cluster.md")
	require.Len(t, stepPattern.FindAllString(page, -1), strings.Count(page, "```sh"), "a step names no machine")
	requireMonitored(follow(t, page)[0])
}
