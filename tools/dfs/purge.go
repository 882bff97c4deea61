package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/dfs/dfs/proto/pb"
)

func newNodePurgeCommand() *cobra.Command {
	var s adminSettings
	change := &pb.NodeChange{Action: pb.NodeChange_PURGE}
	cmd := &cobra.Command{
		Use:   "purge NODE",
		Short: "Delete a chunkd's replicas of blocks that the master does not know",
		Long: `Delete a chunkd's replicas of blocks that the master does not know.

No file uses them. They are left by a lone master's power cut, by a restore, or by
taking back a removed chunkd, and nothing else deletes them. The command is refused
while the master runs on old metadata, and while blocks are or may be missing.`,
		Example: "  dfs node list --json    # see unknown_replicas\n  dfs node purge c4:7410",
		Args:    operands("NODE"),
	}
	s.addFlags(cmd)
	cmd.Flags().BoolVar(&change.Force, "force", false, "even while blocks are or may be missing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		change.Node = args[0]
		node, err := ask(cmd.Context(), &s, func(ctx context.Context, conn *grpc.ClientConn) (*pb.NodeStatus, error) {
			return pb.NewNodeAdminClient(conn).ChangeNode(ctx, change)
		})
		if err == nil {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "unknown replicas to be deleted: %d\n", node.UnknownReplicas)
		}
		return err
	}
	return cmd
}
