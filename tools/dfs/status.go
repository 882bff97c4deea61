package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/tools/report"
	"github.com/dfs/dfs/tools/term"
)

func newStatusCommand() *cobra.Command {
	var s leaderSettings
	cmd := &cobra.Command{
		Use:     "status [--json]",
		Short:   "Show the health of a cluster, and what to do about it",
		Long:    "Show the health of a cluster, and what to do about anything wrong.\nThe exit status is 0 if a leader answers, whatever the health.",
		Example: "  dfs status --master m1\n  dfs status --json | jq -e '.health == \"healthy\"'",
		Args:    operands(),
	}
	s.addFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cluster, err := askCluster(cmd.Context(), &s)
		if errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("%w; a majority of the masters must be up and reach each other", err)
		} else if err != nil {
			return err
		}
		if *asJSON {
			return term.JSON(cmd.OutOrStdout(), cluster)
		}
		return printStatus(cmd.OutOrStdout(), cluster)
	}
	return cmd
}

func askCluster(ctx context.Context, s *leaderSettings) (report.Cluster, error) {
	overview, err := ask(ctx, s, func(ctx context.Context, conn *grpc.ClientConn) (*pb.Overview, error) {
		return pb.NewWatchClient(conn).GetOverview(ctx, &pb.OverviewRequest{})
	})
	return report.NewCluster(overview), err
}

func printStatus(out io.Writer, c report.Cluster) error {
	var members []string
	for _, m := range c.Members {
		members = append(members, fmt.Sprintf("%s (%s)", m.Address, m.State))
	}
	count := func(n uint64) string { return humanize.Comma(int64(n)) }
	summary := term.NewTable(out)
	summary.Row("health", string(c.Health))
	summary.Row("masters", strings.Join(members, ", "))
	summary.Row("chunkds", fmt.Sprintf("%d live, %d dead", c.LiveChunkds, c.DeadChunkds))
	summary.Row("blocks", fmt.Sprintf("%s, of which %s under-replicated and %s missing", count(c.Blocks), count(c.UnderReplicatedBlocks), count(c.MissingBlocks)))
	summary.Row("space", fmt.Sprintf("%s free of %s", term.Size(c.FreeBytes), term.Size(c.TotalBytes)))
	summary.Row("clients", fmt.Sprint(len(c.Clients)))
	if err := summary.Flush(); err != nil {
		return err
	}
	for _, f := range c.Findings {
		fmt.Fprintf(out, "\n%s: %s\n  %s\n", strings.ToUpper(string(f.Severity)), f.Problem, f.Advice)
	}
	fmt.Fprintln(out)
	return c.Nodes.Print(out)
}
