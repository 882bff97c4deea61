// Command dfs runs, mounts and inspects a replicated filesystem.
//
// Under the names dfs-mount and mount.fuse.dfs it is the mount command.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/dfs/dfs/tools/files"
	"github.com/dfs/dfs/tools/logging"
	"github.com/dfs/dfs/tools/term"
)

// The exit codes are those of mount(8).
const (
	exitFailure     = 1
	exitMountFailed = 32
)

// mountFailure marks an error of a mount whose command line was right.
type mountFailure struct{ error }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals()...)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	if os.Getenv("PATH") == "" {
		os.Setenv("PATH", "/usr/bin:/bin") // mount(8) gives its helpers none.
	}
	root := newRootCommand()
	root.SetArgs(commandLine(root, os.Args))
	if err := root.ExecuteContext(ctx); err != nil {
		if status, ok := errors.AsType[files.Exit](err); ok {
			os.Exit(int(status))
		}
		reportFailure(err)
		if errors.As(err, new(mountFailure)) {
			os.Exit(exitMountFailed)
		}
		os.Exit(exitFailure)
	}
}

func reportFailure(err error) {
	if logging.IsJSON() {
		logrus.Error(err)
		return
	}
	fmt.Fprintln(os.Stderr, "dfs:", term.Clean(strings.ReplaceAll(strings.TrimSpace(err.Error()), "\n", "; ")))
}

func stopSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) { // As under nohup.
		return []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	}
	return []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:                "dfs",
		Short:              "A replicated network filesystem",
		Long:               overview,
		Example:            "  dfs up ~/dfs    # try it: a whole cluster on this machine",
		SilenceErrors:      true,
		SilenceUsage:       true,
		DisableSuggestions: true,
		PersistentPreRunE:  prepare,
	}
	root.SetFlagErrorFunc(usageError)
	root.AddCommand(
		newUpCommand(), newKeygenCommand(), newMasterCommand(), newChunkdCommand(), newMountCommand(),
		newStatusCommand(), newTopCommand(), newClientsCommand(), newConsoleCommand(), newFsckCommand(), newBenchCommand(),
		newNodeCommand(), newCredentialCommand(), newQuotaCommand(), newSnapshotCommand(), newBackupCommand(), newRestoreCommand(),
		newSetrepCommand())
	root.AddCommand(newFileCommands()...)
	addManual(root)
	return root
}

// commandLine puts "mount" in front where it is implied: under the helper's
// names, and in `dfs SOURCE DIR -o OPTIONS`, which mount.fuse3 runs. It also takes
// --version, and file commands as HDFS spells them: -ls.
func commandLine(root *cobra.Command, argv []string) []string {
	args := argv[1:]
	isHelper := slices.Contains([]string{"dfs-mount", "mount.fuse.dfs"}, filepath.Base(argv[0]))
	if !isHelper && len(args) >= 2 && !strings.HasPrefix(args[0], "-") {
		_, _, err := root.Find(args[:1])
		isHelper = err != nil && (strings.Contains(args[0], ":") || slices.Index(args, "-o") == 2)
	}
	if isHelper {
		return append([]string{"mount"}, args...)
	}
	if len(args) > 0 && strings.HasPrefix(args[0], "-") {
		name := strings.TrimLeft(args[0], "-")
		if cmd, _, _ := root.Find([]string{name}); cmd.GroupID == "Files" || cmd.Name() == "version" {
			return append([]string{name}, args[1:]...)
		}
	}
	return args
}

// showHelp runs a command that only groups others.
func showHelp(cmd *cobra.Command, _ []string) error { return cmd.Help() }

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
}

// operands demands exactly the named arguments.
func operands(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return usageError(cmd, fmt.Errorf("missing %s", strings.Join(names[len(args):], " and ")))
		case len(args) > len(names):
			return usageError(cmd, fmt.Errorf("unexpected argument %q", args[len(names)]))
		}
		return nil
	}
}
