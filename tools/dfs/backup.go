package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/dfs/dfs/master"
	"github.com/dfs/dfs/proto/pb"
)

func newBackupCommand() *cobra.Command {
	var s leaderSettings
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the metadata of a live cluster",
		Long: "Copy the metadata of a live cluster, at one point in time, to FILE or to standard output (-).\n" +
			"It holds no file's bytes: a file that is later changed or deleted may not come back with it.",
		Example: "  dfs backup meta.dfs\n  dfs backup - | zstd > meta.dfs.zst",
		Args:    operands("FILE"),
	}
	s.addFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if args[0] == "-" {
			return backUp(cmd.Context(), &s, cmd.OutOrStdout())
		}
		return replaceFile(args[0], func(w io.Writer) error { return backUp(cmd.Context(), &s, w) })
	}
	return cmd
}

func backUp(ctx context.Context, s *leaderSettings, w io.Writer) error {
	return follow(ctx, s, func(ctx context.Context, leader pb.AdminClient) (grpc.ServerStreamingClient[pb.BackupChunk], error) {
		return leader.Backup(ctx, &pb.BackupRequest{})
	}, func(chunk *pb.BackupChunk) error {
		_, err := w.Write(chunk.Data)
		return err
	})
}

// replaceFile leaves an older file alone until the new one is whole and on disk.
func replaceFile(path string, fill func(io.Writer) error) error {
	if old, err := os.Lstat(path); err == nil && !old.Mode().IsRegular() {
		return fmt.Errorf("%q is not a regular file; use - for standard output", path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir.Name()), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	if err = fill(file); err == nil {
		err = file.CloseAtomicallyReplace()
	}
	return errors.Join(err, file.Cleanup(), dir.Sync())
}

func newRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE --dir DIR",
		Short: "Make a master's directory from a backup",
		Long: "Make a master's directory from a backup in FILE, or on standard input (-).\n" +
			"Stop all old masters, start one on DIR without --peers, and let others --join it with empty directories.",
		Example: "  dfs restore meta.dfs --dir /var/lib/dfs/master",
		Args:    operands("FILE"),
	}
	dir := cmd.Flags().String("dir", "", "an empty `DIR` for the metadata")
	cobra.CheckErr(cmd.MarkFlagRequired("dir"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if args[0] == "-" {
			return master.Restore(*dir, cmd.InOrStdin())
		}
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		return master.Restore(*dir, file)
	}
	return cmd
}
