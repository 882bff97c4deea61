package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/tools/term"
	"github.com/dfs/dfs/tools/tree"
)

func newQuotaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "quota",
		Short: "Limit the bytes and files below a directory",
		Long: "Limit the bytes and files below a directory. Bytes are counted once, whatever the replication, and holes\n" +
			"are free. Files include directories and symbolic links. Quotas nest, and each of them applies.",
		Example: "  dfs quota set /teams/a --bytes 500G --files 1000000\n  dfs quota list",
		Args:    operands(),
		RunE:    showHelp,
	}
	cmd.AddCommand(newQuotaSetCommand(), newQuotaGetCommand(), newQuotaListCommand(), newQuotaClearCommand())
	return cmd
}

// limitFlag is a number, or "none". It is nil unless it was given.
type limitFlag struct {
	limit **uint64
	kind  string
	parse func(string) (int64, error)
}

func (f limitFlag) Type() string   { return f.kind }
func (f limitFlag) String() string { return "" }

func (f limitFlag) Set(text string) error {
	if text = strings.TrimSpace(text); strings.EqualFold(text, "none") {
		*f.limit = new(uint64(client.NoLimit))
		return nil
	}
	limit, err := f.parse(text)
	*f.limit = new(uint64(limit))
	return err
}

func parseFileCount(text string) (int64, error) {
	count, err := strconv.ParseInt(text, 10, 64)
	if err != nil || count < 0 {
		return 0, errors.New(`want a whole number such as 100000, or "none"`)
	}
	return count, nil
}

func newQuotaSetCommand() *cobra.Command {
	var s leaderSettings
	cmd := &cobra.Command{
		Use:   "set DIR [--bytes SIZE] [--files N]",
		Short: "Set or change the limits of a directory",
		Long: "Set or change the limits of a directory. A limit that is not named stays as it is. The command returns once\n" +
			"the directory is counted; if it is interrupted, the master goes on. A limit below the usage harms nothing.",
		Example: "  dfs quota set /teams/a --bytes 500G --files 1000000\n  dfs quota set /teams/a --files none",
		Args:    operands("DIR"),
	}
	s.addFlags(cmd)
	change := new(pb.QuotaChange)
	cmd.Flags().Var(limitFlag{&change.MaxBytes, "SIZE", term.ParseSize}, "bytes", `the most bytes, or "none"`)
	cmd.Flags().Var(limitFlag{&change.MaxFiles, "N", parseFileCount}, "files", `the most files and directories, or "none"`)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if change.MaxBytes == nil && change.MaxFiles == nil {
			return usageError(cmd, errors.New("missing --bytes or --files"))
		}
		if err := changeQuota(cmd, &s, args[0], change); err != nil {
			return err
		}
		return showQuota(cmd, &s, args[0], *asJSON)
	}
	return cmd
}

func newQuotaClearCommand() *cobra.Command {
	var s leaderSettings
	cmd := &cobra.Command{Use: "clear DIR", Short: "Remove the quota of a directory", Example: "  dfs quota clear /teams/a", Args: operands("DIR")}
	s.addFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return changeQuota(cmd, &s, args[0], &pb.QuotaChange{Clear: true})
	}
	return cmd
}

func changeQuota(cmd *cobra.Command, s *leaderSettings, dir string, change *pb.QuotaChange) error {
	if dir == "" { // as from an unset variable; it must not stand for the root
		return usageError(cmd, errors.New("DIR is empty"))
	}
	change.Path = []byte(path.Clean("/" + dir))
	_, err := ask(cmd.Context(), s, func(ctx context.Context, conn *grpc.ClientConn) (*pb.QuotaChanged, error) {
		return pb.NewQuotasClient(conn).SetQuota(ctx, change)
	})
	return err
}

func newQuotaGetCommand() *cobra.Command {
	var s leaderSettings
	cmd := &cobra.Command{
		Use: "get DIR [--json]", Short: "Show the usage and limits of a directory", Example: "  dfs quota get /teams/a", Args: operands("DIR"),
	}
	s.addFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return showQuota(cmd, &s, args[0], *asJSON) }
	return cmd
}

// showQuota asks over a session, which restricted credentials can too.
func showQuota(cmd *cobra.Command, s *leaderSettings, dir string, asJSON bool) error {
	var quota client.Quota
	err := s.withSession(cmd.Context(), s.timeout, client.Config{User: new(client.User)}, func(c *client.Client) (err error) {
		var ok bool
		if quota, ok, err = c.Quota(cmd.Context(), dir); err == nil && !ok {
			return fmt.Errorf("%q has no quota of its own", dir)
		}
		return tree.Error(dir, err)
	})
	if err != nil {
		return err
	}
	report := newQuotaReport(path.Clean("/"+dir), quota)
	if asJSON {
		return term.JSON(cmd.OutOrStdout(), report)
	}
	return printQuotas(cmd.OutOrStdout(), report)
}

func newQuotaListCommand() *cobra.Command {
	var s leaderSettings
	cmd := &cobra.Command{Use: "list [--json]", Short: "List all quotas", Example: "  dfs quota list", Args: operands()}
	s.addFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		reports, err := ask(cmd.Context(), &s, listQuotas)
		if err != nil {
			return err
		}
		slices.SortFunc(reports, func(a, b quotaReport) int { return cmp.Compare(a.String(), b.String()) })
		if *asJSON {
			return term.JSON(cmd.OutOrStdout(), reports)
		}
		return printQuotas(cmd.OutOrStdout(), reports...)
	}
	return cmd
}

func listQuotas(ctx context.Context, conn *grpc.ClientConn) ([]quotaReport, error) {
	reports := []quotaReport{}
	stream, err := pb.NewQuotasClient(conn).ListQuotas(ctx, &pb.ListQuotasRequest{})
	for err == nil {
		var placed *pb.PlacedQuota
		if placed, err = stream.Recv(); err == nil {
			q := placed.GetQuota()
			report := newQuotaReport(string(placed.Path), client.Quota{Bytes: q.Bytes, Files: q.Files, MaxBytes: q.MaxBytes, MaxFiles: q.MaxFiles})
			report.Counting = placed.Counting
			reports = append(reports, report)
		}
	}
	if errors.Is(err, io.EOF) {
		return reports, nil
	}
	return nil, err
}

// quotaReport is the output of --json. Scripts depend on its names.
type quotaReport struct {
	term.Path
	Bytes    uint64  `json:"bytes"`
	MaxBytes *uint64 `json:"max_bytes"`
	Files    uint64  `json:"files"`
	MaxFiles *uint64 `json:"max_files"`
	Counting bool    `json:"counting"`
}

func newQuotaReport(dir string, q client.Quota) quotaReport {
	limit := func(value uint64) *uint64 {
		if value == client.NoLimit {
			return nil
		}
		return &value
	}
	return quotaReport{Path: term.NewPath(dir), Bytes: q.Bytes, MaxBytes: limit(q.MaxBytes), Files: q.Files, MaxFiles: limit(q.MaxFiles)}
}

func (r quotaReport) state() string {
	switch {
	case r.MaxBytes != nil && r.Bytes > *r.MaxBytes, r.MaxFiles != nil && r.Files > *r.MaxFiles:
		return "over"
	case r.Counting:
		return "counting"
	case r.MaxBytes != nil && r.Bytes == *r.MaxBytes, r.MaxFiles != nil && r.Files == *r.MaxFiles:
		return "full"
	}
	return "ok"
}

func printQuotas(out io.Writer, reports ...quotaReport) error {
	count := func(n uint64) string { return strconv.FormatUint(n, 10) }
	limit := func(value *uint64, format func(uint64) string) string {
		if value == nil {
			return "none"
		}
		return format(*value)
	}
	table := term.NewTable(out, "BYTES", "LIMIT", "FILES", "LIMIT", "STATE", "DIRECTORY")
	for _, r := range reports {
		table.Row(term.Size(r.Bytes), limit(r.MaxBytes, term.Size[uint64]), count(r.Files), limit(r.MaxFiles, count), r.state(), r.String())
	}
	return table.Flush()
}
