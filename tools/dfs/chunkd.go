package main

import (
	"errors"
	"net"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/dfs/dfs/chunkd"
	"github.com/dfs/dfs/internal/trust"
	"github.com/dfs/dfs/tools/monitor"
	"github.com/dfs/dfs/tools/term"
)

type chunkdCommand struct {
	settings
	config chunkd.Config
	listen string
}

func newChunkdCommand() *cobra.Command {
	var c chunkdCommand
	cmd := &cobra.Command{
		Use:     "chunkd --dir DIR [--dir DIR2] --listen HOST:PORT",
		Short:   "Run a chunkd, which stores the files' bytes",
		Example: "  dfs chunkd --master m1,m2,m3 --dir /disk1/dfs --dir /disk2/dfs --listen :7410 --rack r1",
		Args:    operands(),
		RunE:    c.run,
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&c.config.Dirs, "dir", nil, "`DIR` for blocks; give one for each disk")
	flags.StringVar(&c.listen, "listen", "", "`HOST:PORT` to serve on")
	flags.StringVar(&c.config.Advertise, "advertise", "", "`HOST:PORT` at which others reach this chunkd (default --listen, with an empty host filled in by the master)")
	flags.StringVar(&c.config.Rack, "rack", "", "`NAME` of the rack; copies are spread over racks")
	c.config.ScrubPeriod, c.config.BackgroundRate = chunkd.DefaultScrubPeriod, chunkd.DefaultBackgroundRate
	flags.Var((*term.DurationFlag)(&c.config.ScrubPeriod), "scrub-period", "how often every replica is read from disk and checked")
	flags.Var((*term.SizeFlag)(&c.config.BackgroundRate), "background-rate", "the most that repair, compaction and scrubbing move in a second")
	c.addMasterFlag(cmd)
	c.addKeyFlag(cmd)
	c.addDaemonFlags(cmd)
	cobra.CheckErr(cmd.MarkFlagRequired("dir"))
	cobra.CheckErr(cmd.MarkFlagRequired("listen"))
	return cmd
}

func (c *chunkdCommand) run(cmd *cobra.Command, _ []string) (err error) {
	if c.config.ScrubPeriod < time.Second || c.config.BackgroundRate < 1<<20 {
		return errors.New("--scrub-period must be at least 1s, and --background-rate at least 1MiB")
	}
	if c.config.Masters, err = c.masters(); err != nil {
		return err
	}
	return runServer(cmd.Context(), &c.settings, c.listen, func(listener net.Listener, port *monitor.Port, key *trust.Key, log logrus.FieldLogger) (service, error) {
		c.config.Listener, c.config.Key, c.config.Log = listener, key, log
		server, err := chunkd.Start(c.config)
		if err == nil {
			port.Report(monitor.Chunkd(server))
		}
		return server, err
	})
}
