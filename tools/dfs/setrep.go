package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/internal/posix"
)

func newSetrepCommand() *cobra.Command {
	var s leaderSettings
	cmd := &cobra.Command{
		Use:   "setrep [-r] N PATH",
		Short: "Set the number of copies of a file, or of new files in a directory",
		Long: "Set the number of copies of a file, or of new files in a directory.\n" +
			"Stored bytes follow in the background. Those that clones share get the highest number among their files.",
		Example: "  dfs setrep 2 /scratch\n  dfs setrep -r 5 /archive",
		Args:    operands("N", "PATH"),
	}
	s.addFlags(cmd)
	recursive := cmd.Flags().BoolP("recursive", "r", false, "also everything below a directory, without following symbolic links")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		copies, err := strconv.Atoi(args[0])
		if err != nil || copies < 1 || copies > posix.MaxReplication {
			return usageError(cmd, fmt.Errorf("the number of copies must be from 1 to %d, not %q", posix.MaxReplication, args[0]))
		}
		return s.withClient(cmd.Context(), func(c *client.Client) error {
			err := setReplication(cmd.Context(), c, args[1], client.Layout{Replication: copies}, *recursive)
			if failed, ok := errors.AsType[*fs.PathError](err); ok {
				return fmt.Errorf("%q: %w", failed.Path, failed.Err)
			}
			return err
		})
	}
	return cmd
}

// setReplication starts with a directory itself, so that files made meanwhile inherit.
func setReplication(ctx context.Context, c *client.Client, name string, layout client.Layout, recursive bool) error {
	if err := c.SetLayout(ctx, name, layout); err != nil || !recursive {
		return err
	}
	if info, err := c.Stat(ctx, name); err != nil || !info.IsDir() {
		return err
	}
	dir, err := c.Open(ctx, name)
	if err != nil {
		return err
	}
	defer dir.Close()
	for {
		entries, err := dir.ReadDir(1024)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, entry := range entries {
			if !entry.IsDir() && !entry.Type().IsRegular() {
				continue
			}
			err := setReplication(ctx, c, path.Join(name, entry.Name()), layout, entry.IsDir())
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
}
