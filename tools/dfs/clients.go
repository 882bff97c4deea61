package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/tools/report"
	"github.com/dfs/dfs/tools/term"
)

const (
	// The open files that are listed for each of all clients, and for one.
	filesOfEach, filesOfOne = 10, 10_000
	// evictTimeout outlasts a lease term, for which a silent client must be waited out.
	evictTimeout = time.Minute
)

func newClientsCommand() *cobra.Command {
	var s leaderSettings
	cmd := &cobra.Command{
		Use:   "clients [CLIENT] [--json]",
		Short: "List mounts and programs, with their open files and locks",
		Long: `List mounts and programs, each with up to 10 open files, locked ones first.
With CLIENT, which is an id or a name, list up to 10,000 of its files.`,
		Example: "  dfs clients\n  dfs clients web1:/mnt/dfs",
		Args:    cobra.MaximumNArgs(1),
	}
	s.addFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		request := &pb.ListClientsRequest{Limit: filesOfEach}
		if len(args) > 0 {
			request.Limit = filesOfOne
			if request.Id, err = findClient(cmd.Context(), &s, args[0]); err != nil {
				return err
			}
		}
		list, err := ask(cmd.Context(), &s, func(ctx context.Context, conn *grpc.ClientConn) (*pb.ClientList, error) {
			return pb.NewWatchClient(conn).ListClients(ctx, request)
		})
		if err != nil {
			return err
		}
		if *asJSON {
			return term.JSON(cmd.OutOrStdout(), report.NewClients(list.Clients))
		}
		return printClients(cmd.OutOrStdout(), report.NewClients(list.Clients))
	}
	cmd.AddCommand(newEvictCommand())
	return cmd
}

func newEvictCommand() *cobra.Command {
	var s leaderSettings
	cmd := &cobra.Command{
		Use:   "evict CLIENT",
		Short: "Cut a client off for good, and free its leases and locks",
		Long: `Cut a client off for good. What it has buffered is lost, and its programs get EIO
until it is mounted again. The command returns once its leases and locks are free,
which takes up to a lease term if the client does not answer.`,
		Example: "  dfs clients evict web1:/mnt/dfs",
		Args:    operands("CLIENT"),
	}
	s.addFlags(cmd)
	s.timeout, cmd.Flag("timeout").DefValue = evictTimeout, evictTimeout.String()
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		id, err := findClient(cmd.Context(), &s, args[0])
		if err != nil {
			return err
		}
		_, err = ask(cmd.Context(), &s, func(ctx context.Context, conn *grpc.ClientConn) (*pb.EvictClientReply, error) {
			return pb.NewWatchClient(conn).EvictClient(ctx, &pb.EvictClientRequest{Id: id})
		})
		if errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("client %s may still hold its leases after %s; repeat the command to go on waiting", report.ID(id), s.timeout)
		}
		if err != nil || !*asJSON {
			return err
		}
		return term.JSON(cmd.OutOrStdout(), map[string]string{"evicted": report.ID(id)})
	}
	return cmd
}

// findClient prefers an id to a name, since clients choose their own names.
func findClient(ctx context.Context, s *leaderSettings, text string) (uint64, error) {
	if id, err := strconv.ParseUint(text, 16, 64); err == nil && id != 0 && len(text) == len(report.ID(id)) {
		return id, nil
	}
	cluster, err := askCluster(ctx, s)
	if err != nil {
		return 0, err
	}
	var ids []string
	for _, c := range cluster.Clients {
		if c.Name == text {
			ids = append(ids, c.ID)
		}
	}
	switch len(ids) {
	case 0:
		return 0, fmt.Errorf("no client has the id or name %q; `dfs clients` lists them", text)
	case 1:
		return strconv.ParseUint(ids[0], 16, 64)
	}
	return 0, fmt.Errorf("%d clients are named %q; give one of the ids %s", len(ids), text, strings.Join(ids, ", "))
}

func printClients(out io.Writer, clients []report.Client) error {
	table := term.NewTable(out, "ID", "NAME", "HOST", "CREDENTIAL", "STATE", "LEASES", "OPEN", "LOCKS")
	for _, c := range clients {
		open := "?"
		if c.Answered {
			open = fmt.Sprint(c.OpenFiles)
		}
		table.Row(c.ID, c.Name, cmp.Or(c.Host, "-"), cmp.Or(c.Credential, "-"), c.State, fmt.Sprint(c.Leases), open, fmt.Sprint(c.Locks))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, c := range clients {
		if len(c.Files) > 0 {
			fmt.Fprintf(out, "\n%s has open:\n", term.Clean(c.Name))
		}
		for _, f := range c.Files {
			fmt.Fprintf(out, "  %s%s\n", f.Label, describeUse(f))
		}
		if more := int(c.OpenFiles) - len(c.Files); more > 0 {
			fmt.Fprintf(out, "  and %d more\n", more)
		}
	}
	return nil
}

func describeUse(f report.OpenFile) string {
	var uses []string
	if f.Written {
		uses = append(uses, "written")
	}
	for _, l := range f.Locks {
		uses = append(uses, l.Label)
	}
	if len(uses) == 0 {
		return ""
	}
	return "  (" + strings.Join(uses, ", ") + ")"
}
