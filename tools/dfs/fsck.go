package main

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/tools/term"
)

// fsckReport is the output of --json. Scripts depend on its names.
type fsckReport struct {
	Healthy     bool          `json:"healthy"`
	Directories uint64        `json:"directories"`
	Files       uint64        `json:"files"`
	Bytes       uint64        `json:"bytes"`
	Problems    []fsckProblem `json:"problems"`
}

type fsckProblem struct {
	Kind string `json:"kind"`
	// Path has Go's escapes for backslashes, quotes, control characters and bytes that are not UTF-8.
	Path   string `json:"path,omitempty"`
	Inode  uint64 `json:"inode,omitempty"`
	Detail string `json:"detail"`
}

func newFsckCommand() *cobra.Command {
	var s leaderSettings
	request := &pb.CheckRequest{Path: []byte("/")}
	cmd := &cobra.Command{
		Use:   "fsck [PATH] [--deep] [--json]",
		Short: "Check names, extents, blocks and replicas, and change nothing",
		Long: "Check names, extents, blocks and replicas on a live cluster, and change nothing.\n" +
			"The exit status is 0 if all is well and every block has all its copies.",
		Example: "  dfs fsck\n  dfs fsck --deep /projects/archive",
		Args:    cobra.MaximumNArgs(1),
	}
	s.addFlags(cmd)
	cmd.Flags().BoolVar(&request.Deep, "deep", false, "also read every byte of every replica")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			request.Path = []byte(args[0])
		}
		return runFsck(cmd.Context(), &s, request, cmd.OutOrStdout(), *asJSON)
	}
	return cmd
}

func runFsck(ctx context.Context, s *leaderSettings, request *pb.CheckRequest, out io.Writer, asJSON bool) error {
	report, problems := fsckReport{Problems: []fsckProblem{}}, 0
	err := follow(ctx, s, func(ctx context.Context, leader pb.AdminClient) (grpc.ServerStreamingClient[pb.CheckReport], error) {
		return leader.Check(ctx, request)
	}, func(r *pb.CheckReport) error {
		report.Directories, report.Files, report.Bytes = r.Directories, r.Files, r.Bytes
		for _, p := range r.Problems {
			if problems++; asJSON {
				report.Problems = append(report.Problems, newFsckProblem(p))
			} else {
				fmt.Fprintln(out, newFsckProblem(p))
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if report.Healthy = problems == 0; asJSON {
		err = term.JSON(out, report)
	} else {
		_, err = fmt.Fprintf(out, "directories: %d, files: %d, stored: %s, problems: %d\n", report.Directories, report.Files, term.Size(report.Bytes), problems)
	}
	if err == nil && !report.Healthy {
		return fmt.Errorf("%q is not healthy", request.Path)
	}
	return err
}

func newFsckProblem(p *pb.Problem) fsckProblem {
	quoted := strconv.Quote(string(p.Path))
	return fsckProblem{Kind: strings.ToLower(p.Kind.String()), Path: quoted[1 : len(quoted)-1], Inode: p.Ino, Detail: p.Detail}
}

func (p fsckProblem) String() string {
	text := strings.ReplaceAll(p.Kind, "_", " ") + ": " + p.Detail
	switch {
	case p.Path != "":
		return `"` + p.Path + `": ` + text
	case p.Inode != 0:
		return fmt.Sprintf("inode %d: %s", p.Inode, text)
	}
	return text
}
