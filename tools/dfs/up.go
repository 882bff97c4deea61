package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/dfs/dfs/mount"
	"github.com/dfs/dfs/mount/device"
	"github.com/dfs/dfs/mount/options"
	"github.com/dfs/dfs/tools/console"
	"github.com/dfs/dfs/tools/local"
	"github.com/dfs/dfs/tools/monitor"
)

const maxLocalChunkds = 64

type upCommand struct {
	settings
	dir     string
	chunkds int
}

func newUpCommand() *cobra.Command {
	var u upCommand
	cmd := &cobra.Command{
		Use:   "up MOUNTPOINT [--dir DIR] [--chunkds N]",
		Short: "Run a whole cluster on this machine and mount it",
		Long: `Run a master and some chunkds in this process, and mount them. Directories and
key are made as needed. Ctrl-C unmounts; the next run finds the files again.`,
		Example: "  dfs up ~/dfs",
		Args:    operands("MOUNTPOINT"),
		RunE:    u.run,
	}
	cmd.Flags().StringVar(&u.dir, "dir", "", "`DIR` for the cluster's data (default $XDG_DATA_HOME/dfs or ~/.local/share/dfs)")
	cmd.Flags().IntVar(&u.chunkds, "chunkds", 3, "run `N` chunkds, or as many as an earlier run did")
	u.addDaemonFlags(cmd)
	return cmd
}

func (u *upCommand) run(cmd *cobra.Command, args []string) error {
	if u.chunkds < 1 || u.chunkds > maxLocalChunkds {
		return fmt.Errorf("--chunkds must be from 1 to %d", maxLocalChunkds)
	}
	mountPoint, err := u.makeDirs(args[0])
	if err != nil {
		return err
	}
	port, err := monitor.Listen(cmp.Or(u.http, local.AnyLoopbackPort))
	if err != nil {
		return err
	}
	defer port.Close()
	tuneHeap()
	cluster, err := local.Start(cmd.Context(), local.Config{Dir: u.dir, Chunkds: u.chunkds, HTTP: port.Addr(), Log: u.logger()})
	if err != nil {
		return err
	}
	return cmp.Or(u.serve(cmd.Context(), cmd.OutOrStdout(), cluster, port, mountPoint), cluster.Close())
}

// makeDirs resolves u.dir and the mount point, and creates them.
func (u *upCommand) makeDirs(mountPoint string) (string, error) {
	resolved, err := device.Prepare(mountPoint)
	if errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(mountPoint, 0o755); err != nil {
			return "", err
		}
		resolved, err = device.Prepare(mountPoint)
	}
	if err != nil {
		return "", err
	}
	if u.dir, err = makeDataDir(u.dir); err != nil {
		return "", err
	}
	// The daemons would then store their files in themselves.
	if relative, err := filepath.Rel(resolved, u.dir); err == nil && filepath.IsLocal(relative) {
		return "", fmt.Errorf("the data directory %q is under the mount point; choose another with --dir", u.dir)
	}
	return resolved, nil
}

func makeDataDir(dir string) (string, error) {
	if dataHome := os.Getenv("XDG_DATA_HOME"); dir == "" && dataHome != "" {
		dir = filepath.Join(dataHome, "dfs")
	} else if dir == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("%w; name a data directory with --dir", err)
		}
		dir = filepath.Join(home, ".local", "share", "dfs")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

func (u *upCommand) serve(ctx context.Context, out io.Writer, cluster *local.Cluster, port *monitor.Port, mountPoint string) error {
	if err := serveConsole(port, cluster.Key, cluster.Master); err != nil {
		return err
	}
	link, err := console.NewLink(cluster.Key, reachable(port.Addr(), cluster.Master), time.Now().Add(console.LinkLife))
	if err != nil {
		return err
	}
	source := options.Source{Text: cluster.Master + ":/", Masters: []string{cluster.Master}, Path: "/"}
	mounted, err := mount.Start(ctx, mount.Config{
		Source: source, Dir: mountPoint, Options: options.Default(os.Geteuid()), Key: cluster.Key, Log: u.logger().WithField("daemon", "mount"),
	})
	if err != nil {
		return err
	}
	port.Report(monitor.Master(cluster.Leader), monitor.Client(mounted.FS()))
	printFingerprint(out, link)
	fmt.Fprintf(out, `master   %s
chunkds  %s
data     %s
mounted  %s
console  %s

For other dfs commands: export DFS_MASTER=%s DFS_KEY_FILE=%q
Press Ctrl-C to unmount and stop.
`, cluster.Master, strings.Join(cluster.Chunkds, " "), u.dir, mountPoint, link.URL, cluster.Master, cluster.KeyFile)
	select {
	case <-ctx.Done():
	case <-mounted.Done():
	case err = <-cluster.Failed():
	}
	return cmp.Or(err, mounted.Close())
}
