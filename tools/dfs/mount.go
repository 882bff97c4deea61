package main

import (
	"cmp"
	"context"
	"fmt"
	"log/syslog"
	"os"

	"github.com/sirupsen/logrus"
	sysloghook "github.com/sirupsen/logrus/hooks/syslog"
	"github.com/spf13/cobra"

	"github.com/dfs/dfs/mount"
	"github.com/dfs/dfs/mount/device"
	"github.com/dfs/dfs/mount/options"
	"github.com/dfs/dfs/tools/detach"
	"github.com/dfs/dfs/tools/monitor"
)

const mountHelp = `Mount a cluster, or a directory of it. MASTERS is HOST[:PORT], comma-separated;
without it, as in ":/", --master applies. Unmount with umount or fusermount3 -u.

Options, besides the generic ones of mount(8) such as ro, nosuid and noatime:
  key=FILE              the cluster key
  memory=SIZE           the budget for buffers and read-ahead (256MiB)
  connect_timeout=TIME  how long to wait for a master when mounting (30s)
  log=FILE              log here, not to syslog (or stderr, in the foreground)
  allow_other           let other users in, under normal permissions; root's default
  noallow_other         keep them out

Exit status: 0 once the mount serves, 1 for a wrong command line, 32 for a failed mount.`

type mountCommand struct {
	settings
	config                            mount.Config
	optionLists                       []string
	foreground, sloppy, fake, verbose bool
}

func newMountCommand() *cobra.Command {
	var m mountCommand
	cmd := &cobra.Command{
		Use:   "mount [--foreground] [-o OPTIONS] MASTERS:/PATH MOUNTPOINT",
		Short: "Mount a cluster",
		Long:  mountHelp,
		Example: `  dfs mount m1,m2,m3:/ /mnt/dfs
  mount -t fuse.dfs m1:/projects /mnt/projects -o ro,key=/etc/dfs/key`,
		Args: operands("MASTERS:/PATH", "MOUNTPOINT"),
		RunE: m.run,
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&m.optionLists, "options", "o", nil, "comma-separated mount `OPTIONS`")
	flags.BoolVar(&m.foreground, "foreground", false, "stay in the foreground until unmounted")
	flags.BoolVarP(&m.sloppy, "sloppy", "s", false, "ignore unknown options")
	flags.BoolVarP(&m.fake, "fake", "f", false, "check the command line, but do not mount")
	flags.BoolVarP(&m.verbose, "verbose", "v", false, "say what was mounted")
	flags.BoolP("no-mtab", "n", false, "has no effect; mount(8) passes it")
	flags.StringP("types", "t", "", "has no effect; mount(8) passes it")
	m.addMasterFlag(cmd)
	m.addKeyFlag(cmd)
	m.addDaemonFlags(cmd)
	return cmd
}

func (m *mountCommand) run(cmd *cobra.Command, args []string) error {
	if err := m.parse(args[0], args[1]); err != nil || m.fake {
		return err
	}
	if err := m.mount(cmd.Context()); err != nil {
		return mountFailure{err}
	}
	return nil
}

func (m *mountCommand) parse(source, dir string) (err error) {
	m.config.Dir = dir
	m.config.Options = options.Default(os.Geteuid())
	for _, list := range m.optionLists {
		if err := m.config.Options.Apply(list, m.sloppy); err != nil {
			return err
		}
	}
	m.keyFile = cmp.Or(m.config.Options.KeyFile, m.keyFile)
	if m.config.Source, err = options.ParseSource(source); err != nil {
		return err
	}
	if m.config.Source.Masters == nil && !m.config.Options.Remount {
		m.config.Source.Masters, err = m.masters()
	}
	return err
}

func (m *mountCommand) mount(ctx context.Context) error {
	if m.config.Options.Remount {
		return device.Remount(m.config.Dir, m.config.Options.Flags)
	}
	log := m.logger()
	if parent := detach.FindParent(); parent != nil {
		return m.serveDetached(ctx, parent, log)
	}
	var logFile *os.File
	if name := m.config.Options.LogFile; name != "" {
		var err error
		if logFile, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
			return fmt.Errorf("log file: %w", err)
		}
		defer logFile.Close()
		log.SetOutput(logFile)
	}
	if m.foreground {
		return m.serve(ctx, ctx, log, m.announce)
	}
	err := detach.Start(ctx, logFile)
	m.announce(err)
	return err
}

func (m *mountCommand) serveDetached(ctx context.Context, parent *detach.Parent, log *logrus.Logger) error {
	if m.config.Options.LogFile == "" {
		// A host without a system log can still mount.
		if hook, err := sysloghook.NewSyslogHook("", "", syslog.LOG_DAEMON, "dfs-mount"); err == nil {
			log.AddHook(hook)
		}
	}
	err := m.serve(ctx, parent.Waiting(ctx), log, parent.Report)
	if err != nil {
		log.WithError(err).Errorf("the mount on %q failed", m.config.Dir)
	}
	return err
}

// serve mounts within starting, tells started how that went, and then serves
// until the filesystem is unmounted or ctx ends.
func (m *mountCommand) serve(ctx, starting context.Context, log logrus.FieldLogger, started func(error)) error {
	tuneHeap()
	stopMonitor, err := monitor.Serve(m.http)
	if err != nil {
		started(err)
		return err
	}
	defer stopMonitor()
	mounted, err := m.start(starting, log)
	started(err)
	if err != nil {
		return err
	}
	monitor.ExportClient(mounted.Stats)
	return supervise(ctx, mounted)
}

func (m *mountCommand) start(ctx context.Context, log logrus.FieldLogger) (_ *mount.Mount, err error) {
	if m.config.Key, err = m.key(); err != nil {
		return nil, err
	}
	m.config.Log = log
	return mount.Start(ctx, m.config)
}

func (m *mountCommand) announce(err error) {
	if err == nil && m.verbose {
		fmt.Printf("dfs: %q mounted on %q\n", m.config.Source.Text, m.config.Dir)
	}
}
