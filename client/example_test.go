package client_test

import (
	"context"
	"fmt"
	"io/fs"
	"log"
	"os"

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
	// Output: [reports/today.txt] <nil>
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

func ExampleClient_CreateUnnamed() {
	f, err := c.CreateUnnamed(ctx, "/", 0o644)
	check(err)
	defer f.Close() // Before Publish, this discards the file.
	_, err = fmt.Fprintln(f, "retries = 3")
	check(err)
	check(f.Publish("/app.conf"))

	text, err := c.ReadFile(ctx, "/app.conf")
	check(err)
	fmt.Print(string(text))
	// Output: retries = 3
}

func ExampleFile_Sync() {
	journal, err := c.OpenFile(ctx, "/journal", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	check(err)
	defer journal.Close()
	n, err := journal.WriteString("order 17 is paid\n")
	check(err)
	check(journal.Sync()) // Now it outlives a power cut.
	fmt.Println(n)
	// Output: 17
}

func ExampleFile_TryLock() {
	for range 2 {
		f, err := c.OpenFile(ctx, "/nightly.lock", os.O_RDWR|os.O_CREATE, 0o644)
		check(err)
		defer f.Close() // This drops the lock.
		mine, err := f.TryLock(client.Exclusive)
		check(err)
		fmt.Println(mine)
	}
	// Output:
	// true
	// false
}

func ExampleFile_BlockLocations() {
	f, err := c.Create(ctx, "/table", client.WithLayout(client.Layout{Replication: 2}))
	check(err)
	defer f.Close()
	_, err = f.WriteAt(make([]byte, 4096), 1<<30) // after a hole
	check(err)
	locations, err := f.BlockLocations()
	check(err)
	for _, l := range locations {
		fmt.Println(l.Offset, l.Length, len(l.Addresses))
	}
	// Output: 1073741824 4096 2
}

func ExampleClient_FS() {
	check(c.MkdirAll(ctx, "/site/css", 0o755))
	check(c.WriteFile(ctx, "/site/css/main.css", nil, 0o644))
	check(fs.WalkDir(c.FS(ctx), "site", func(name string, _ fs.DirEntry, err error) error {
		fmt.Println(name)
		return err
	}))
	// Output:
	// site
	// site/css
	// site/css/main.css
}
