package watching_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/fstests/cluster"
	"github.com/dfs/dfs/fstests/probe"
	"github.com/dfs/dfs/tools/console"
)

const (
	markup = `<img src=x onerror=alert(1)>`
	// oddName is not UTF-8, would reverse the text after it, and means much in a URL.
	oddName, oddLabel = "a&b=?#%2F +\xff\u202e\n", `a&b=?#%2F +\xff\u202e\n`
	manyFiles         = 130
)

func TestConsoleInABrowser(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, cluster.Config{Masters: 3})
	for i, rack := range []string{"east", "east", markup} {
		c.Chunkds[i].Args = append(c.Chunkds[i].Args, "--rack", rack)
	}
	c.StartServers()
	m := c.Mount()
	fill(t, c, m)
	leader := c.Leader()
	follower := c.Masters[(slices.Index(c.Masters, leader)+1)%len(c.Masters)]

	b := newBrowser(t)
	b.do(chromedp.Navigate("http://" + follower.HTTP + "/"))
	b.awaitText("Log in to dfs")
	b.inspect("login")
	b.do(chromedp.Navigate(ask[console.Link](t, c, "console", "--master", follower.Addr).URL))
	b.awaitText(string(status(t, c).Health), "Rack east", "Rack "+markup, c.Chunkds[2].Addr, "3 of 3 up")
	require.Empty(t, evaluate[string](b, "location.search + document.cookie"))
	b.await(`document.querySelector("path.line").getAttribute("d") !== ""`)
	b.inspect("overview")

	browseFiles(b, c)
	b.follow("clients")
	b.awaitText(m.Dir, "/"+oddLabel+"/"+markup, "exclusive flock")
	b.inspect("clients")
	b.follow("quotas")
	b.awaitText("/many", "130 of 1,000", "with no limit")
	b.inspect("quotas")
	b.follow("snapshots")
	b.awaitText("1d")
	b.inspect("snapshots")
	b.follow("monday")
	b.awaitText("deleted since")

	b.follow("overview")
	leader.Kill()
	c.Chunkds[0].Kill()
	b.awaitText("master "+leader.Addr+": unreachable", "chunkd "+c.Chunkds[0].Addr+":")
	b.inspect("trouble")
	b.do(chromedp.Click(".logout"))
	b.awaitText("Log in to dfs")
}

func fill(t *testing.T, c *cluster.Cluster, m *cluster.Mount) {
	require.NoError(t, os.Mkdir(m.Path("many"), 0o755))
	for i := range manyFiles {
		probe.Put(t, m.Path("many", fmt.Sprint("file", i)), "")
	}
	require.NoError(t, os.Mkdir(m.Path(oddName), 0o755))
	require.NoError(t, os.Symlink(markup, m.Path(strings.Repeat("long", 60))))
	probe.Put(t, m.Path(oddName, markup), probe.Noise(4, mib))
	require.NoError(t, probe.Hold(t, m.Path(oddName, markup)).Flock(unix.LOCK_EX))
	c.Shell(`touch "$1"; dfs snapshot create monday; rm "$1"
		dfs snapshot schedule set daily --every 1d --keep 7; dfs quota set /many --files 1000`, m.Path("deleted since"))
}

func browseFiles(b browser, c *cluster.Cluster) {
	b.follow("files")
	b.awaitText("→ " + markup)
	b.inspect("directory")
	b.follow(oddLabel)
	b.follow(markup)
	b.awaitText("3 of 3", c.Chunkds[0].Addr, c.Chunkds[1].Addr, c.Chunkds[2].Addr)
	b.inspect("file")
	require.Zero(b.t, evaluate[int](b, `document.querySelectorAll("main img").length`))

	b.do(chromedp.SendKeys("input", "/many\r"))
	const names = `[...document.querySelectorAll("tbody a")].map(a => a.textContent)`
	b.awaitText("file0")
	seen := evaluate[[]string](b, names)
	b.follow("Next page")
	b.awaitText("First page")
	seen = append(seen, evaluate[[]string](b, names)...)
	require.Len(b.t, seen, manyFiles)
	require.Len(b.t, slices.Compact(slices.Sorted(slices.Values(seen))), manyFiles)
	require.NotContains(b.t, evaluate[string](b, "document.body.textContent"), "Next page")

	b.do(chromedp.Navigate(evaluate[string](b, "location.origin") + "/?again#files?path=/nowhere"))
	b.awaitText("no such file or directory")
}
