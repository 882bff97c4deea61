package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/tools/term"
)

func newNodeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "node",
		Short:   "List chunkds, and take them in and out of service",
		Long:    "List chunkds, and take them in and out of service. NODE is a chunkd's address or id.",
		Example: "  dfs node drain c4:7410\n  dfs node list    # until it says drained\n  dfs node remove c4:7410",
		Args:    operands(),
		RunE:    showHelp,
	}
	cmd.AddCommand(
		newNodeListCommand(),
		newNodeChangeCommand(pb.NodeChange_DRAIN, "Move all blocks off a chunkd"),
		newNodeChangeCommand(pb.NodeChange_MAINTAIN, "Let a chunkd be away without its blocks being copied"),
		newNodeChangeCommand(pb.NodeChange_RESUME, "Put a chunkd back in service"),
		newNodePurgeCommand(),
		newNodeChangeCommand(pb.NodeChange_REMOVE, "Forget a chunkd that is drained or dead"))
	return cmd
}

func newNodeListCommand() *cobra.Command {
	var s leaderSettings
	cmd := &cobra.Command{Use: "list [--json]", Short: "List the chunkds", Example: "  dfs node list", Args: operands()}
	s.addFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cluster, err := askCluster(cmd.Context(), &s)
		if err != nil {
			return err
		}
		if *asJSON {
			return term.JSON(cmd.OutOrStdout(), cluster.Nodes)
		}
		return cluster.Nodes.Print(cmd.OutOrStdout())
	}
	return cmd
}

func newNodeChangeCommand(action pb.NodeChange_Action, summary string) *cobra.Command {
	var s leaderSettings
	change := &pb.NodeChange{Action: action}
	verb := strings.ToLower(action.String())
	cmd := &cobra.Command{Use: verb + " NODE", Short: summary, Example: "  dfs node " + verb + " c4:7410", Args: operands("NODE")}
	s.addFlags(cmd)
	if action == pb.NodeChange_REMOVE {
		cmd.Flags().BoolVar(&change.Force, "force", false, "even if it has the last copy of some blocks")
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		change.Node = args[0]
		_, err := changeNode(cmd.Context(), &s, change)
		return err
	}
	return cmd
}

func newNodePurgeCommand() *cobra.Command {
	var s leaderSettings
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
		node, err := changeNode(cmd.Context(), &s, change)
		if err == nil {
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "unknown replicas to be deleted: %d\n", node.UnknownReplicas)
		}
		return err
	}
	return cmd
}

func changeNode(ctx context.Context, s *leaderSettings, change *pb.NodeChange) (*pb.NodeStatus, error) {
	return ask(ctx, s, func(ctx context.Context, conn *grpc.ClientConn) (*pb.NodeStatus, error) {
		return pb.NewNodeAdminClient(conn).ChangeNode(ctx, change)
	})
}
