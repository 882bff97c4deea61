package main

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/dfs/dfs/mount"
	"github.com/dfs/dfs/mount/device"
	"github.com/dfs/dfs/mount/options"
	"github.com/dfs/dfs/tools/detach"
	"github.com/dfs/dfs/tools/logging"
	"github.com/dfs/dfs/tools/monitor"
)

const mountLogTag = "dfs-mount"

const mountHelp = `Mount a cluster, or a directory of it. MASTERS is HOST[:PORT], comma-separated;
without it, as in ":/", --master applies. Unmount with umount or fusermount3 -u.

Options, besides the generic ones of mount(8) such as ro, nosuid, noatime, sync and remount:
  key=FILE              the cluster key or a credential, in place of --key
  memory=SIZE           the budget for buffers and read-ahead, at least 16MiB (256MiB)
  connect_timeout=TIME  how long to wait for a master when mounting (30s)
  log=FILE              log here, not to syslog (or stderr, in the foreground)
  noshortcircuit        read even the replicas on this host through their chunkds
  allow_other           let other users in, under normal permissions; root's default
  noallow_other         keep them out

A detached mount writes the trace of a crash, and without a syslog its whole log,
to dfs-mount.log in /var/log, or for users other than root in ~/.local/state.

Exit status: 0 once the mount serves, 1 for a wrong command line, 32 for a failed mount.`

type mountCommand struct {
	settings
	config                            mount.Config
	optionLists                       optionLists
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
	flags.VarP(&m.optionLists, "options", "o", "comma-separated mount `OPTIONS`")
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
	log := m.logger().WithField("mount", m.config.Dir)
	if parent := detach.FindParent(); parent != nil {
		return m.serveDetached(ctx, parent, log)
	}
	logFile, err := m.openLog()
	if err != nil {
		return fmt.Errorf("log file: %w", err)
	}
	if m.foreground {
		if logFile != nil {
			logrus.SetOutput(logFile)
		}
		return m.serve(ctx, ctx, log, func(err error) {
			if m.announce(err); err == nil {
				reportReady()
			}
		})
	}
	err = detach.Start(ctx, logFile)
	m.announce(err)
	return err
}

// openLog returns nil in the foreground, unless a file is named.
func (m *mountCommand) openLog() (*os.File, error) {
	switch name := m.config.Options.LogFile; {
	case name != "":
		return logging.OpenFile(name)
	case m.foreground:
		return nil, nil
	}
	file, err := logging.OpenSubstitute(mountLogTag)
	if err != nil && !logging.HasSyslog() { // A read-only host can still mount.
		logrus.WithError(err).Warn("this mount has nowhere to log; name a file with -o log=FILE")
	}
	return file, nil
}

func (m *mountCommand) serveDetached(ctx context.Context, parent *detach.Parent, log logrus.FieldLogger) error {
	if m.config.Options.LogFile == "" {
		logging.ToSyslog(mountLogTag)
	}
	err := m.serve(ctx, parent.Waiting(ctx), log, parent.Report)
	if err != nil {
		log.WithError(err).Error("the mount failed")
	}
	return err
}

// serve mounts within starting, tells started how that went, and then serves
// until the filesystem is unmounted or ctx ends.
func (m *mountCommand) serve(ctx, starting context.Context, log logrus.FieldLogger, started func(error)) error {
	tuneHeap()
	port, err := monitor.Listen(m.http)
	if err != nil {
		started(err)
		return err
	}
	defer port.Close()
	mounted, err := m.start(starting, log)
	if err != nil {
		started(err)
		return err
	}
	port.Report(monitor.Client(mounted.FS()))
	started(nil)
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
