package main

import (
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/master"
	"github.com/dfs/dfs/master/blocks"
	"github.com/dfs/dfs/tools/monitor"
	"github.com/dfs/dfs/tools/term"
)

type masterCommand struct {
	settings
	config        master.Config
	listen, peers string
}

func newMasterCommand() *cobra.Command {
	var m masterCommand
	cmd := &cobra.Command{
		Use:   "master --dir DIR --listen HOST:PORT [--peers A,B,C | --join ADDR]",
		Short: "Run a master, which keeps the names and the map of blocks",
		Example: `  dfs master --dir /var/lib/dfs/master --listen :7400
  dfs master --dir /var/lib/dfs/master --listen :7400 --advertise m1 --peers m1,m2,m3`,
		Args: operands(),
		RunE: m.run,
	}
	m.config.LeaseTerm, m.config.RepairAfter, m.config.TokenLife = master.DefaultLeaseTerm, blocks.DefaultDeadAfter, master.DefaultTokenLife
	flags := cmd.Flags()
	flags.StringVar(&m.config.Dir, "dir", "", "`DIR` for the metadata")
	flags.StringVar(&m.listen, "listen", "", "`HOST:PORT` to serve on")
	flags.StringVar(&m.config.Advertise, "advertise", "", "`HOST:PORT` at which others reach this master (default --listen)")
	flags.StringVar(&m.peers, "peers", "", "all masters of a new cluster, this one included, as `A,B,C`")
	flags.StringVar(&m.config.Join, "join", "", "join the cluster of the master at `ADDR`")
	flags.Var((*term.DurationFlag)(&m.config.LeaseTerm), "lease-term", "how long a dead client can hold up others; the same on all masters")
	flags.Var((*term.DurationFlag)(&m.config.RepairAfter), "repair-after", "how long a chunkd may be silent before its blocks are copied elsewhere")
	flags.Var((*term.DurationFlag)(&m.config.TokenLife), "token-life", "how long a restricted client can read a file after it has lost the right")
	m.addKeyFlag(cmd)
	m.addDaemonFlags(cmd)
	cobra.CheckErr(cmd.MarkFlagRequired("dir"))
	cobra.CheckErr(cmd.MarkFlagRequired("listen"))
	cmd.MarkFlagsMutuallyExclusive("peers", "join")
	cmd.AddCommand(newMasterRemoveCommand())
	return cmd
}

func (m *masterCommand) run(cmd *cobra.Command, _ []string) (err error) {
	if m.config.LeaseTerm < time.Second {
		return errors.New("--lease-term must be at least 1s")
	}
	if m.config.RepairAfter < blocks.DefaultSilentAfter {
		return fmt.Errorf("--repair-after must be at least %v", blocks.DefaultSilentAfter)
	}
	if m.config.TokenLife < time.Second || m.config.TokenLife > 24*time.Hour {
		return errors.New("--token-life must be from 1s to 24h")
	}
	if m.peers != "" {
		if m.config.Peers, err = masters.Parse(m.peers); err != nil {
			return fmt.Errorf("--peers: %w", err)
		}
	}
	if m.config.Join, err = oneMaster(m.config.Join); err != nil {
		return fmt.Errorf("--join: %w", err)
	}
	if m.config.Advertise, err = oneMaster(m.config.Advertise); err != nil {
		return fmt.Errorf("--advertise: %w", err)
	}
	return runServer(cmd.Context(), &m.settings, m.listen, func(listener net.Listener, port *monitor.Port, key *trust.Key, log logrus.FieldLogger) (service, error) {
		m.config.Listener, m.config.Key, m.config.Log = listener, key, log
		if bound := listener.Addr().(*net.TCPAddr); m.config.Advertise == "" && !bound.IP.IsUnspecified() {
			// The host stays as it was written, since --peers names it so.
			host, _, _ := net.SplitHostPort(m.listen)
			m.config.Advertise = net.JoinHostPort(host, fmt.Sprint(bound.Port))
		}
		if m.config.Advertise == "" && (m.peers != "" || m.config.Join != "") {
			return nil, errors.New("the other masters need an address for this one: name a host in --listen, or pass --advertise")
		}
		return m.start(port)
	})
}

func (m *masterCommand) start(port *monitor.Port) (service, error) {
	if err := serveConsole(port, m.config.Key, m.config.Listener.Addr().String()); err != nil {
		return nil, err
	}
	m.config.HTTP = port.Addr()
	server, err := master.Start(m.config)
	if err == nil {
		port.Report(monitor.Master(server))
	}
	return server, err
}

// oneMaster adds the default port to an address, if there is one.
func oneMaster(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	addrs, err := masters.Parse(text)
	if err != nil {
		return "", err
	}
	if len(addrs) > 1 {
		return "", fmt.Errorf("want one address, not %q", text)
	}
	return addrs[0], nil
}
