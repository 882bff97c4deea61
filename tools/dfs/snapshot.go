package main

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/tools/term"
)

// snapshotPatience is added to --timeout for a change, which the leader may hold up
// for a silent client or chunkd.
const snapshotPatience = time.Minute

func newSnapshotCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "snapshot",
		Short: "Keep the whole filesystem as it is now, and bring files back",
		Long: "Keep the whole filesystem as it is now, and bring files back.\n" +
			"A snapshot is read at /.snapshots/NAME, which listings leave out.",
		Example: "  dfs snapshot create before-upgrade\n  dfs ls /.snapshots/before-upgrade\n  dfs snapshot restore before-upgrade /projects/web",
		Args:    operands(),
		RunE:    showHelp,
	}
	cmd.AddCommand(newSnapshotCreateCommand(), newSnapshotListCommand(), newSnapshotDeleteCommand(),
		newSnapshotRestoreCommand(), newScheduleCommand())
	return cmd
}

func listSnapshots(ctx context.Context, s *leaderSettings) (*pb.SnapshotList, error) {
	return ask(ctx, s, func(ctx context.Context, conn *grpc.ClientConn) (*pb.SnapshotList, error) {
		return pb.NewSnapshotAdminClient(conn).ListSnapshots(ctx, &pb.ListSnapshotsRequest{})
	})
}

// changeSnapshots is for a caller that has just heard from the leader.
func changeSnapshots[R, T any](ctx context.Context, s leaderSettings, request R,
	method func(pb.SnapshotAdminClient, context.Context, R, ...grpc.CallOption) (T, error)) error {
	s.timeout += snapshotPatience
	_, err := ask(ctx, &s, func(ctx context.Context, conn *grpc.ClientConn) (T, error) {
		return method(pb.NewSnapshotAdminClient(conn), ctx, request)
	})
	return err
}

func checkUTF8(cmd *cobra.Command, name string) error {
	if term.ExactBytes(name) != nil {
		return usageError(cmd, fmt.Errorf("the name %q is not UTF-8", name))
	}
	return nil
}

func newSnapshotCreateCommand() *cobra.Command {
	var s leaderSettings
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a snapshot",
		Long: "Make a snapshot. It holds every file that was closed before, copies no data,\n" +
			"and survives a power cut once the command has returned.",
		Example: "  dfs snapshot create before-upgrade",
		Args:    operands("NAME"),
	}
	s.addFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkUTF8(cmd, args[0]); err != nil {
			return err
		}
		if _, err := listSnapshots(cmd.Context(), &s); err != nil {
			return err
		}
		request := &pb.CreateSnapshotRequest{Name: args[0], Token: rand.Uint64() | 1}
		return changeSnapshots(cmd.Context(), s, request, pb.SnapshotAdminClient.CreateSnapshot)
	}
	return cmd
}

func newSnapshotDeleteCommand() *cobra.Command {
	var s leaderSettings
	cmd := &cobra.Command{
		Use:     "delete NAME",
		Short:   "Delete a snapshot; its space comes back in the background",
		Example: "  dfs snapshot delete before-upgrade",
		Args:    operands("NAME"),
	}
	s.addFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		list, err := listSnapshots(cmd.Context(), &s)
		if err != nil {
			return err
		}
		for _, snapshot := range list.Snapshots {
			if snapshot.Name == args[0] && snapshot.State != pb.Snapshot_DELETING {
				return changeSnapshots(cmd.Context(), s, snapshot, pb.SnapshotAdminClient.DeleteSnapshot)
			}
		}
		return fmt.Errorf("there is no snapshot %q; see `dfs snapshot list`", args[0])
	}
	return cmd
}

// snapshotReport is the output of --json. Scripts depend on its names.
type snapshotReport struct {
	Name     string    `json:"name"`
	Created  time.Time `json:"created"`
	State    string    `json:"state"`
	Schedule string    `json:"schedule,omitempty"`
}

func newSnapshotListCommand() *cobra.Command {
	var s leaderSettings
	cmd := &cobra.Command{
		Use: "list [--all] [--json]", Short: "List the snapshots, oldest first", Example: "  dfs snapshot list", Args: operands(),
	}
	s.addFlags(cmd)
	all := cmd.Flags().BoolP("all", "a", false, "also those that are being made, or whose space is being returned")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		list, err := listSnapshots(cmd.Context(), &s)
		if err != nil {
			return err
		}
		report := []snapshotReport{}
		for _, snapshot := range list.Snapshots {
			if *all || snapshot.State == pb.Snapshot_READY {
				state := strings.ToLower(snapshot.State.String())
				report = append(report, snapshotReport{snapshot.Name, time.Unix(0, snapshot.Created), state, snapshot.Schedule})
			}
		}
		if *asJSON {
			return term.JSON(cmd.OutOrStdout(), report)
		}
		table := term.NewTable(cmd.OutOrStdout(), "NAME", "CREATED", "STATE", "SCHEDULE")
		for _, r := range report {
			table.Row(r.Name, r.Created.Format(time.DateTime), r.State, r.Schedule)
		}
		return table.Flush()
	}
	return cmd
}

func newSnapshotRestoreCommand() *cobra.Command {
	var s leaderSettings
	cmd := &cobra.Command{
		Use:   "restore NAME PATH",
		Short: "Bring a file or directory back to how a snapshot has it",
		Long: "Bring a file or directory back to how a snapshot has it, without copying any data.\n" +
			"Nothing is deleted: what is in the way moves to PATH.replaced-TIME, which the command names.\n" +
			"A second run finishes an interrupted one. To restore under another name, use `dfs cp -rp`.",
		Example: "  dfs snapshot restore before-upgrade /projects/web",
		Args:    operands("NAME", "PATH"),
	}
	s.addFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !strings.HasPrefix(args[1], "/") {
			return usageError(cmd, fmt.Errorf("%q must be an absolute path in dfs", args[1]))
		}
		return s.withClient(cmd.Context(), func(c *client.Client) error {
			result, err := c.Restore(cmd.Context(), args[0], args[1])
			if err == nil || result != (client.Restored{}) {
				printRestored(cmd.OutOrStdout(), result)
			}
			return err
		})
	}
	return cmd
}

func printRestored(out io.Writer, r client.Restored) {
	fmt.Fprintf(out, "%d restored, %d kept", r.Restored, r.Kept)
	if r.Displaced > 0 {
		fmt.Fprintf(out, ", %d moved to %s", r.Displaced, term.Escape(r.Aside))
	}
	fmt.Fprintln(out)
}
