package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/tools/console"
	"github.com/dfs/dfs/tools/monitor"
	"github.com/dfs/dfs/tools/term"
)

const maxLinkLife = 7 * 24 * time.Hour

var errNoConsole = errors.New("it has no console; start it with --http HOST:PORT")

type consoleCommand struct {
	leaderSettings
	life   time.Duration
	asJSON bool
}

func newConsoleCommand() *cobra.Command {
	c := consoleCommand{life: console.LinkLife}
	cmd := &cobra.Command{
		Use:   "console [--expires TIME] [--json]",
		Short: "Print a login link for the web console",
		Long: `Print a login link for the web console of the first master that has one.
Whoever has the link can see all names and the state of the cluster, and change nothing.`,
		Example: "  dfs console\n  dfs console --master m2 --expires 5m",
		Args:    operands(),
		RunE:    c.run,
	}
	c.addFlags(cmd)
	cmd.Flags().Var((*term.DurationFlag)(&c.life), "expires", "how long the link works")
	cmd.Flags().BoolVar(&c.asJSON, "json", false, "print JSON")
	return cmd
}

func (c *consoleCommand) run(cmd *cobra.Command, _ []string) error {
	if c.life < time.Second || c.life > maxLinkLife {
		return fmt.Errorf("--expires must be from 1s to %s", term.Duration(maxLinkLife))
	}
	key, err := c.key()
	if err != nil {
		return err
	}
	if err := key.Unrestricted(); err != nil {
		return err
	}
	addrs, err := c.masters()
	if err != nil {
		return err
	}
	var failures []error
	for _, addr := range addrs {
		found, err := c.findConsole(cmd.Context(), addr)
		if err != nil {
			failures = append(failures, fmt.Errorf("master %s: %w", addr, err))
			continue
		}
		link, err := console.NewLink(key, reachable(found.Address, addr), time.Unix(found.Now, 0).Add(c.life))
		if err != nil {
			return err
		}
		if c.asJSON {
			return term.JSON(cmd.OutOrStdout(), link)
		}
		fmt.Fprintln(cmd.OutOrStdout(), link.URL)
		printFingerprint(cmd.ErrOrStderr(), link)
		return nil
	}
	return errors.Join(failures...)
}

func (c *consoleCommand) findConsole(ctx context.Context, addr string) (*pb.Console, error) {
	one := c.leaderSettings
	one.masterList, one.timeout = addr, min(c.timeout, attemptTimeout)
	found, err := ask(ctx, &one, func(ctx context.Context, conn *grpc.ClientConn) (*pb.Console, error) {
		return pb.NewWatchClient(conn).GetConsole(ctx, &pb.ConsoleRequest{})
	})
	if err == nil && found.Address == "" {
		return nil, errNoConsole
	}
	return found, err
}

// reachable puts the host by which the master was reached in place of a wildcard.
func reachable(bound, master string) string {
	if at, err := netip.ParseAddrPort(bound); err == nil && at.Addr().IsUnspecified() {
		host, _, _ := net.SplitHostPort(master)
		return net.JoinHostPort(host, fmt.Sprint(at.Port()))
	}
	return bound
}

func printFingerprint(out io.Writer, link console.Link) {
	if link.Fingerprint != "" {
		fmt.Fprintf(out, "The browser will warn of the certificate. Go on only if its SHA-256 fingerprint is\n%s\n", link.Fingerprint)
	}
}

// serveConsole adds the console of the master at addr to a port, if there is one.
// Its connections last as long as the process.
func serveConsole(port *monitor.Port, key *trust.Key, addr string) error {
	if port == nil {
		return nil
	}
	pages, err := console.New(key, addr)
	if err == nil {
		port.ServeConsole(pages, pages.Certificate)
	}
	return err
}
