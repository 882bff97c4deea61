package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/dfs/dfs/client/vfs"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/master/credentials"
	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/tools/term"
)

func newCredentialCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "credential",
		Short:   "Hand out less than the cluster key, and take it back",
		Example: "  dfs credential create ci --path /builds --expires 30d\n  dfs credential list\n  dfs credential revoke ci",
		Args:    operands(),
		RunE:    showHelp,
	}
	cmd.AddCommand(
		newCredentialCreateCommand(), newCredentialListCommand(),
		newCredentialChangeCommand("revoke", "End a credential for good, and its connections within a lease term", pb.CredentialsClient.RevokeCredential),
		newCredentialChangeCommand("resume", "Honour a credential again after a restore from a backup", pb.CredentialsClient.ResumeCredential))
	return cmd
}

type credentialCreation struct {
	leaderSettings
	trust.Credential
	user, output string
	life         time.Duration
}

func newCredentialCreateCommand() *cobra.Command {
	var c credentialCreation
	cmd := &cobra.Command{
		Use:   "create NAME [--path DIR] [--read-only] [--as UID:GID] [--expires DURATION]",
		Short: "Write a restricted credential to a file",
		Long: "Write a restricted credential to a file, and print the file's name. An existing file is never overwritten.\n" +
			"Mounts, file commands and the library take it in place of the key. It cannot administer the cluster or run a server.",
		Example: "  dfs credential create alice --path /home/alice --as 1000:1000\n  dfs credential create web --path /site --read-only --expires 90d -o /etc/dfs/web.key",
		Args:    operands("NAME"),
		RunE:    c.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&c.Path, "path", "/", "confine it to `DIR`, which becomes its /")
	flags.BoolVar(&c.ReadOnly, "read-only", false, "let it change nothing")
	flags.StringVar(&c.user, "as", "", "let it act only as `UID:GID` (default any user, root included)")
	flags.Var((*term.DurationFlag)(&c.life), "expires", "end it after so long, such as 12h or 30d (default never)")
	flags.StringVarP(&c.output, "output", "o", "", "write it to `FILE` (default NAME.key)")
	c.addFlags(cmd)
	return cmd
}

func (c *credentialCreation) run(cmd *cobra.Command, args []string) error {
	c.ID, c.Name = 1+rand.Uint64N(math.MaxUint64), args[0]
	if err := c.check(cmd.Flags().Changed); err != nil {
		return usageError(cmd, err)
	}
	key, err := c.key()
	if err != nil {
		return err
	}
	if err := key.Unrestricted(); err != nil {
		return err
	}
	if c.Root, err = c.findRoot(cmd.Context(), key); err != nil {
		return err
	}
	restricted, err := key.Issue(c.Credential)
	if err != nil {
		return err
	}
	// The file comes first: it is worth nothing until the master lists it.
	file := cmp.Or(c.output, c.Name+".key")
	if err := restricted.Save(file); err != nil {
		return err
	}
	if err := c.enlist(cmd.Context()); err != nil {
		return errors.Join(err, os.Remove(file))
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), term.Escape(file))
	return err
}

// check takes no empty value, as of an unset shell variable, to mean "unrestricted".
func (c *credentialCreation) check(given func(flag string) bool) (err error) {
	switch {
	case !path.IsAbs(c.Path):
		return fmt.Errorf("--path must start with /, unlike %q", c.Path)
	case len(c.Path) > posix.MaxTarget:
		return fmt.Errorf("--path is longer than %d bytes", posix.MaxTarget)
	case given("expires") && c.life <= 0:
		return errors.New("--expires must be above zero")
	case given("as") || c.user != "":
		c.User, err = parseUser(c.user)
	}
	c.Path = path.Clean(c.Path)
	return cmp.Or(err, credentials.CheckName(c.Name))
}

func parseUser(text string) (*trust.User, error) {
	user, group, _ := strings.Cut(text, ":")
	uid, badUser := strconv.ParseUint(strings.TrimSpace(user), 10, 32)
	gid, badGroup := strconv.ParseUint(strings.TrimSpace(group), 10, 32)
	if badUser != nil || badGroup != nil || max(uid, gid) == math.MaxUint32 {
		return nil, fmt.Errorf("--as takes two numbers, such as 1000:1000, not %q", text)
	}
	return &trust.User{UID: uint32(uid), GID: uint32(gid)}, nil
}

// findRoot follows no symbolic link, which a user could have pointed anywhere.
func (c *credentialCreation) findRoot(ctx context.Context, key *trust.Key) (uint64, error) {
	addrs, err := c.masters()
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	fs, err := vfs.Connect(ctx, vfs.Config{Masters: addrs, Key: key, Root: c.Path, Log: c.logger()})
	if err != nil {
		return 0, err
	}
	if err = fs.Close(ctx); err == nil && posix.Live(fs.Root()) != fs.Root() {
		err = fmt.Errorf("%q is in a snapshot; a credential for the live directory also reads its snapshots", c.Path)
	}
	return fs.Root(), err
}

func (c *credentialCreation) enlist(ctx context.Context) error {
	record := &pb.CredentialRecord{Id: c.ID, Name: c.Name, Path: []byte(c.Path), ReadOnly: c.ReadOnly}
	if c.User != nil {
		record.User = fmt.Sprintf("%d:%d", c.User.UID, c.User.GID)
	}
	_, err := ask(ctx, &c.leaderSettings, func(ctx context.Context, conn *grpc.ClientConn) (*pb.CredentialRecord, error) {
		return pb.NewCredentialsClient(conn).CreateCredential(ctx, &pb.NewCredential{Credential: record, LifeNanos: int64(c.life)})
	})
	return err
}

type credentialChange func(pb.CredentialsClient, context.Context, *pb.CredentialName, ...grpc.CallOption) (*pb.CredentialRecord, error)

func newCredentialChangeCommand(verb, summary string, change credentialChange) *cobra.Command {
	var s leaderSettings
	cmd := &cobra.Command{Use: verb + " NAME", Short: summary, Example: "  dfs credential " + verb + " ci", Args: operands("NAME")}
	s.addFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := credentials.CheckName(args[0]); err != nil {
			return err
		}
		_, err := ask(cmd.Context(), &s, func(ctx context.Context, conn *grpc.ClientConn) (*pb.CredentialRecord, error) {
			return change(pb.NewCredentialsClient(conn), ctx, &pb.CredentialName{Name: args[0]})
		})
		return err
	}
	return cmd
}

func newCredentialListCommand() *cobra.Command {
	var s leaderSettings
	cmd := &cobra.Command{Use: "list [--json]", Short: "List the credentials", Example: "  dfs credential list", Args: operands()}
	s.addFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		list, err := ask(cmd.Context(), &s, func(ctx context.Context, conn *grpc.ClientConn) (*pb.CredentialList, error) {
			return pb.NewCredentialsClient(conn).ListCredentials(ctx, &pb.ListCredentialsRequest{})
		})
		if err != nil {
			return err
		}
		reports := make([]credentialReport, len(list.Credentials))
		for i, c := range list.Credentials {
			reports[i] = newCredentialReport(c)
		}
		if *asJSON {
			return term.JSON(cmd.OutOrStdout(), reports)
		}
		return printCredentials(cmd.OutOrStdout(), reports)
	}
	return cmd
}

// credentialReport is the output of --json. Scripts depend on its names.
type credentialReport struct {
	Name  string `json:"name"`
	State string `json:"state"`
	term.Path
	ReadOnly bool   `json:"read_only"`
	As       string `json:"as,omitempty"`
	Created  string `json:"created"`
	Expires  string `json:"expires,omitempty"`
}

func newCredentialReport(c *pb.CredentialRecord) credentialReport {
	date := func(nanos int64) string { return time.Unix(0, nanos).UTC().Format(time.RFC3339) }
	report := credentialReport{
		Name: c.Name, State: strings.ReplaceAll(strings.ToLower(c.State.String()), "_", "-"),
		Path: term.NewPath(string(c.Path)), ReadOnly: c.ReadOnly, As: c.User, Created: date(c.Created),
	}
	if c.Expires != 0 {
		report.Expires = date(c.Expires)
	}
	return report
}

func printCredentials(out io.Writer, reports []credentialReport) error {
	table := term.NewTable(out, "NAME", "STATE", "ACCESS", "AS", "EXPIRES", "PATH")
	for _, c := range reports {
		access := "read-write"
		if c.ReadOnly {
			access = "read-only"
		}
		table.Row(c.Name, c.State, access, cmp.Or(c.As, "any"), cmp.Or(c.Expires, "never"), c.String())
	}
	return table.Flush()
}
