package client_test

import (
	"context"
	"fmt"
	"io/fs"
	"log"

	"github.com/dfs/dfs/client"
)

// This program finds its cluster through DFS_MASTER and DFS_KEY_FILE.
func Example() {
	ctx := context.Background()
	c, err := client.Connect(ctx, client.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close(ctx)
	if err := writeReport(ctx, c); err != nil {
		log.Print(err)
		return
	}
	names, err := fs.Glob(c.FS(ctx), "reports/*.txt")
	fmt.Println(names, err)
}

// writeReport replaces a file, so that readers get either version whole.
func writeReport(ctx context.Context, c *client.Client) error {
	if err := c.MkdirAll(ctx, "/reports", 0o755); err != nil {
		return err
	}
	twoCopies := client.WithLayout(client.Layout{Replication: 2})
	if err := c.WriteFile(ctx, "/reports/draft", []byte("all is well\n"), 0o644, twoCopies); err != nil {
		return err
	}
	return c.Rename(ctx, "/reports/draft", "/reports/today.txt")
}
