package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/dfs/dfs/proto/pb"
)

// clusterReport is the output of --json. Scripts depend on its names.
type clusterReport struct {
	Leader                string      `json:"leader"`
	Masters               []string    `json:"masters"`
	LiveChunkds           uint32      `json:"live_chunkds"`
	DeadChunkds           uint32      `json:"dead_chunkds"`
	Blocks                uint64      `json:"blocks"`
	UnderReplicatedBlocks uint64      `json:"under_replicated_blocks"`
	MissingBlocks         uint64      `json:"missing_blocks"`
	TotalBytes            uint64      `json:"total_bytes"`
	FreeBytes             uint64      `json:"free_bytes"`
	Nodes                 nodesReport `json:"nodes"`
}

func newStatusCommand() *cobra.Command {
	var s adminSettings
	cmd := &cobra.Command{
		Use:     "status [--json]",
		Short:   "Show the health of a cluster",
		Example: "  dfs status --master m1\n  dfs status --json | jq .live_chunkds",
		Args:    operands(),
	}
	s.addFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		status, err := ask(cmd.Context(), &s, func(ctx context.Context, conn *grpc.ClientConn) (*pb.ClusterStatus, error) {
			return pb.NewAdminClient(conn).Status(ctx, &pb.StatusRequest{})
		})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), newClusterReport(status))
		}
		return newClusterReport(status).print(cmd.OutOrStdout())
	}
	return cmd
}

func newClusterReport(s *pb.ClusterStatus) clusterReport {
	return clusterReport{
		Leader: s.Leader, Masters: append([]string{}, s.Masters...), LiveChunkds: s.LiveChunkds, DeadChunkds: s.DeadChunkds,
		Blocks: s.Blocks, UnderReplicatedBlocks: s.UnderReplicatedBlocks, MissingBlocks: s.MissingBlocks,
		TotalBytes: s.TotalBytes, FreeBytes: s.FreeBytes, Nodes: newNodesReport(s.Nodes...),
	}
}

func (r clusterReport) print(out io.Writer) error {
	fmt.Fprintf(out, "leader   %s\n", r.Leader)
	fmt.Fprintf(out, "masters  %s\n", strings.Join(r.Masters, " "))
	fmt.Fprintf(out, "chunkds  %d live, %d dead\n", r.LiveChunkds, r.DeadChunkds)
	fmt.Fprintf(out, "blocks   %d, of which %d under-replicated and %d missing\n", r.Blocks, r.UnderReplicatedBlocks, r.MissingBlocks)
	fmt.Fprintf(out, "space    %s free of %s\n\n", humanize.IBytes(r.FreeBytes), humanize.IBytes(r.TotalBytes))
	return r.Nodes.print(out)
}
