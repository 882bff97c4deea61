package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/dfs/dfs/proto/pb"
)

func newNodeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "node",
		Short:   "List chunkds, and take them in and out of service",
		Long:    "List chunkds, and take them in and out of service. NODE is a chunkd's address or id.",
		Example: "  dfs node drain c4:7410\n  dfs node list    # until it says drained\n  dfs node remove c4:7410",
		Args:    operands(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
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
	var s adminSettings
	cmd := &cobra.Command{Use: "list [--json]", Short: "List the chunkds", Args: operands()}
	s.addFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		list, err := ask(cmd.Context(), &s, func(ctx context.Context, conn *grpc.ClientConn) (*pb.NodeList, error) {
			return pb.NewNodeAdminClient(conn).ListNodes(ctx, &pb.ListNodesRequest{})
		})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), newNodesReport(list.Nodes...))
		}
		return newNodesReport(list.Nodes...).print(cmd.OutOrStdout())
	}
	return cmd
}

func newNodeChangeCommand(action pb.NodeChange_Action, summary string) *cobra.Command {
	var s adminSettings
	change := &pb.NodeChange{Action: action}
	cmd := &cobra.Command{Use: strings.ToLower(action.String()) + " NODE", Short: summary, Args: operands("NODE")}
	s.addFlags(cmd)
	if action == pb.NodeChange_REMOVE {
		cmd.Flags().BoolVar(&change.Force, "force", false, "even if it has the last copy of some blocks")
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		change.Node = args[0]
		_, err := ask(cmd.Context(), &s, func(ctx context.Context, conn *grpc.ClientConn) (*pb.NodeStatus, error) {
			return pb.NewNodeAdminClient(conn).ChangeNode(ctx, change)
		})
		return err
	}
	return cmd
}

type nodesReport []nodeReport

// nodeReport is the output of --json. Scripts depend on its names.
type nodeReport struct {
	ID              string `json:"id"`
	Address         string `json:"address"`
	Rack            string `json:"rack"`
	Health          string `json:"health"`
	Mode            string `json:"mode"`
	TotalBytes      uint64 `json:"total_bytes"`
	FreeBytes       uint64 `json:"free_bytes"`
	Replicas        uint64 `json:"replicas"`
	UnknownReplicas uint64 `json:"unknown_replicas"`
	Disks           uint32 `json:"disks"`
	FailedDisks     uint32 `json:"failed_disks"`
}

func newNodesReport(nodes ...*pb.NodeStatus) nodesReport {
	report := nodesReport{}
	for _, n := range nodes {
		mode := strings.ToLower(n.Mode.String())
		if n.Drained {
			mode = "drained"
		}
		report = append(report, nodeReport{
			ID: fmt.Sprintf("%016x", n.Id), Address: n.Address, Rack: n.Rack, Health: strings.ToLower(n.Health.String()), Mode: mode,
			TotalBytes: n.TotalBytes, FreeBytes: n.FreeBytes, Replicas: n.Replicas, UnknownReplicas: n.UnknownReplicas,
			Disks: n.Disks, FailedDisks: n.FailedDisks,
		})
	}
	return report
}

func (r nodesReport) print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "ID\tADDRESS\tRACK\tHEALTH\tMODE\tDISKS\tREPLICAS\tFREE\n")
	for _, n := range r {
		fmt.Fprintf(table, "%s\t%s\t%q\t%s\t%s\t%d/%d\t%d\t%s\n",
			n.ID, n.Address, n.Rack, n.Health, n.Mode, n.Disks-n.FailedDisks, n.Disks, n.Replicas, humanize.IBytes(n.FreeBytes))
	}
	return table.Flush()
}
