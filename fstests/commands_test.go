package fstests_test

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/fstests/cluster"
)

// requireFailure demands an exit code, and one line that names the cause.
func requireFailure(t *testing.T, result cluster.Result, code int, cause string) {
	t.Helper()
	require.Equal(t, code, result.Code, result.Stderr)
	require.Contains(t, result.Stderr, cause)
	require.Equal(t, 1, strings.Count(result.Stderr, "\n"), result.Stderr)
}

func TestMistakesGiveOneClearLine(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	putFile(t, c.Mount().Path("file"), nil)
	c.Shell(`dfs keygen wrong; echo hello >junk; mkdir full; touch full/photo`)
	words := strings.NewReplacer("MASTER", c.MasterList(), "NOBODY", c.FreeAddr(), "FREE", c.FreeAddr(), "MNT", c.Mkdir("mnt"))
	for _, mistake := range []struct {
		command string
		code    int
		cause   string
	}{
		// With an hour's patience, anything that is retried hangs the test.
		{"mount MASTER:/ MNT -o key=wrong,connect_timeout=1h", 32, "different cluster key"},
		{"mount --foreground MASTER:/ MNT -o key=wrong,connect_timeout=1h", 32, "different cluster key"},
		{"mount MASTER:/ MNT -o key=absent", 32, "absent: no such file"},
		{"mount MASTER:/ MNT --key junk", 32, "not a dfs key"},
		{"mount NOBODY:/ MNT -o connect_timeout=300ms", 32, "NOBODY"},
		{"mount MASTER:/absent MNT -o connect_timeout=1h", 32, "no such file"},
		{"mount MASTER:/file MNT -o connect_timeout=1h", 32, "not a directory"},
		{"mount NOBODY:/ absent -o connect_timeout=1h", 32, `mount point "absent"`},
		{"mount MASTER:/ junk", 32, "not a directory"},
		{"mount MASTER:/ mount0", 32, "already mounted"},
		{"mount MASTER:/ MNT -o colour=red", 1, `"colour=red"`},
		{"mount MASTER:/ MNT -o memory=lots", 1, `"memory=lots"`},
		{"mount MNT MASTER:/", 1, "bad master address"},
		{"mount MASTER:/", 1, "missing MOUNTPOINT"},
		{"status --key wrong --timeout 1h", 1, "different cluster key"},
		{"status --master NOBODY --timeout 3s", 1, "connection refused"}, // The first dial must beat the timeout.
		{"status --frob", 1, "--frob"},
		{"frob a b", 1, `unknown command "frob"`},
		{"keygen wrong", 1, "exists"},
		{"master --dir master0 --listen FREE", 1, "in use"},
		{"master --dir new --listen MASTER", 1, "address already in use"},
		{"master --dir full --listen FREE", 1, "not empty"},
		{"master --dir new --listen :0 --peers a,b,c", 1, "--advertise"},
		{"master --dir new --listen FREE --lease-term 1ms", 1, "--lease-term"},
		{"master --listen FREE", 1, `"dir"`},
		{"chunkd --dir chunkd0 --listen FREE", 1, "in use"},
		{"chunkd --dir new --listen FREE --key wrong", 1, "different cluster key"},
		{"up MNT --dir MNT/data", 1, "under the mount point"},
		{"up MNT --dir new --chunkds 0", 1, "--chunkds"},
	} {
		t.Log("dfs", mistake.command)
		requireFailure(t, c.Dfs(strings.Fields(words.Replace(mistake.command))...), mistake.code, words.Replace(mistake.cause))
		require.Len(t, c.MountsUnder(c.Dir), 1)
		require.Empty(t, c.Detached())
	}
}

func TestStatusAndHTTP(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	var status map[string]any
	require.NoError(t, json.Unmarshal([]byte(c.Shell("dfs status --json")), &status))
	require.Subset(t, status, map[string]any{"leader": c.Masters[0].Addr, "live_chunkds": 3.0, "under_replicated_blocks": 0.0, "missing_blocks": 0.0})
	require.Contains(t, c.Shell("dfs status"), c.Chunkds[2].Addr)

	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for _, daemon := range []*cluster.Process{c.Masters[0], c.Chunkds[0], c.Mount().Process} {
		for _, path := range []string{"/healthz", "/debug/pprof/goroutine"} {
			response, err := client.Get("http://" + daemon.HTTP + path)
			require.NoError(t, err)
			response.Body.Close()
			require.Equal(t, http.StatusOK, response.StatusCode)
		}
	}
}

func TestDaemonsAreQuietAndStopCleanly(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	m := c.Mount()
	putFile(t, m.Path("f"), noise(11, mib))
	m.Stop()
	require.Empty(t, c.MountsUnder(c.Dir))
	for _, p := range append(c.Chunkds, c.Masters[0], m.Process) {
		if p.Running() {
			p.Stop()
		}
		require.NotRegexp(t, "level=(warning|error)", p.Log(), p.Name)
	}
}

func TestMountOutlivesItsTerminalUnderNohup(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{})
	require.Equal(t, "hello\n", c.Shell(`mkdir mnt; exec 3> >(:); wait $!
		nohup dfs mount --foreground --verbose :/ mnt >&3 &
		until mountpoint -q mnt; do kill -0 $!; sleep 0.05; done
		kill -HUP $!; sleep 0.5
		echo hello >mnt/f; cat mnt/f; mountpoint -q mnt
		kill $!; wait $!`))
}

func startUp(c *cluster.Cluster, up *cluster.Process) {
	before := strings.Count(up.Log(), "Ctrl-C")
	up.Start()
	c.Await("dfs up is up", func() bool { return strings.Count(up.Log(), "Ctrl-C") > before })
}

func TestUp(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, cluster.Config{})
	up := c.NewProcess("up", "up", "new/mnt", "--dir", "new/data")
	file, data := filepath.Join(c.Dir, "new/mnt/f"), noise(12, 2*mib)
	startUp(c, up)
	putFile(t, file, data)
	export := regexp.MustCompile(`export .*`).FindString(up.Log())
	require.Contains(t, c.Shell(export+"; dfs status"), "3 live")
	requireFailure(t, c.Dfs("up", "other", "--dir", "new/data"), 1, "in use")
	up.Stop()
	require.Empty(t, c.MountsUnder(c.Dir))
	require.NoFileExists(t, file)

	startUp(c, up)
	requireFile(t, file, data)
	putFile(t, file+"2", data)
	up.Kill()

	up.Args = append(up.Args, "--chunkds", "1")
	startUp(c, up)
	requireFile(t, file+"2", data)
	require.NoError(t, os.Remove(file))
	up.Stop()
}

func TestUpWithOneChunkd(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, cluster.Config{})
	startUp(c, c.NewProcess("up", "up", "mnt", "--dir", "data", "--chunkds", "1"))
	require.Equal(t, "hello\n", c.Shell(`echo hello >mnt/f; sync mnt/f; cat mnt/f`))
}

func TestNodeCommands(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Config{Chunkds: 4})
	data, leaving := noise(14, 2*mib), c.Chunkds[0]
	m := c.Mount()
	putFile(t, m.Path("f"), data)
	m.Unmount()
	requireFailure(t, c.Dfs("node", "remove", leaving.Addr), 1, "drain")
	require.Contains(t, c.Shell(`dfs node maintain $1; dfs node list`, leaving.Addr), "maintenance")
	require.NotContains(t, c.Shell(`dfs node resume $1; dfs node list`, leaving.Addr), "maintenance")

	c.Shell(`dfs node drain $1`, leaving.Addr)
	c.Await("it is drained", func() bool { return strings.Contains(c.Shell(`dfs node list --json`), `"drained"`) })
	leaving.Stop()
	require.NotContains(t, c.Shell(`dfs node remove $1; dfs node list`, leaving.Addr), leaving.Addr)
	for _, chunkd := range c.Chunkds[1:] {
		require.True(t, chunkd.Holds(sampleAt(data, 0)), chunkd.Name)
	}
}
