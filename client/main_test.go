package client_test

import (
	"context"
	"log"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/local"
)

// The examples share a client of a cluster that runs in this process.
var (
	ctx = context.Background()
	c   *client.Client
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "dfs-examples-")
	check(err)
	defer os.RemoveAll(dir)
	silent, _ := test.NewNullLogger()
	cluster, err := local.Start(ctx, local.Config{Dir: dir, Chunkds: 3, Log: silent})
	check(err)
	defer cluster.Close()
	os.Setenv("DFS_MASTER", cluster.Master)
	os.Setenv("DFS_KEY_FILE", cluster.KeyFile)
	c, err = client.Connect(ctx, client.Config{User: &client.User{}})
	check(err)
	defer c.Close(ctx)
	check(c.Chmod(ctx, "/", 0o777))
	m.Run()
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func TestTheDocsQuoteTheExamples(t *testing.T) {
	page, err := os.ReadFile("../docs/library.md")
	require.NoError(t, err)
	examples, err := os.ReadFile("example_test.go")
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(page), "## Examples")
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(section, -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		require.Contains(t, strings.ReplaceAll(string(examples), "\n\t", "\n"), block[1])
	}
}
