package main

import (
	"context"
	"fmt"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/files"
	"github.com/dfs/dfs/tools/transfer"
)

const (
	fileExitStatus = "The exit status is 0 on success, 1 if anything failed, and 130 after an interrupt."
	// completionPatience is how long a press of Tab may wait for the cluster.
	completionPatience = 2 * time.Second
)

// operandKind says what an operand of a file command may be.
type operandKind int

const (
	inDfs operandKind = iota
	inDfsOrInput
	onThisMachine
	notAPath
)

// fileCommand wires one of package files to cobra.
type fileCommand struct {
	use, short, long, example string
	// needs names the least operands. kind tells them apart; without it all are paths in dfs.
	needs []string
	kind  func(index int, last bool) operandKind
	// implied returns operands that were typed as flags.
	implied func() []string
	// takesTarget adds -t, which names the last operand. It needs a -T to exclude.
	takesTarget bool
	// define adds the flags, and returns the command that holds their values.
	define func(*pflag.FlagSet) files.Command
}

func newFileCommands() (commands []*cobra.Command) {
	for _, f := range slices.Concat(readingCommands(), copyingCommands(), changingCommands()) {
		commands = append(commands, f.build())
	}
	return commands
}

func (f fileCommand) build() *cobra.Command {
	if f.kind == nil {
		f.kind = func(int, bool) operandKind { return inDfs }
	}
	cmd := &cobra.Command{
		Use: f.use, Short: f.short, Example: f.example,
		Long: strings.TrimSpace(f.short+".\n\n"+f.long) + "\n\n" + fileExitStatus,
	}
	command := f.define(cmd.Flags())
	if cmd.Flags().ShorthandLookup("h") != nil { // It has its meaning from coreutils.
		cmd.Flags().Bool("help", false, "help for "+cmd.Name())
	}
	var target string
	if f.takesTarget {
		cmd.Flags().StringVarP(&target, "target-directory", "t", "", "all operands are sources, and go into `DIR`")
		cmd.MarkFlagsMutuallyExclusive("target-directory", "no-target-directory")
	}
	var s leaderSettings
	s.addFlags(cmd)
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		return f.complete(cmd, &s, len(args), prefix)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if f.implied != nil {
			args = append(f.implied(), args...)
		}
		if cmd.Flags().Changed("target-directory") && len(args) > 0 {
			args, command = append(args, target), files.IntoDirectory{Command: command}
		}
		if err := f.check(args); err != nil {
			return usageError(cmd, err)
		}
		// Dying of it would leave the session's leases in other clients' way.
		signal.Ignore(syscall.SIGPIPE)
		tuneHeap()
		streams := files.Streams{In: cmd.InOrStdin(), Out: cmd.OutOrStdout(), Err: cmd.ErrOrStderr()}
		return s.withClient(cmd.Context(), func(c *client.Client) error { return files.Run(cmd.Context(), c, streams, command, args) })
	}
	return cmd
}

func (f fileCommand) check(args []string) error {
	if len(args) < len(f.needs) {
		return fmt.Errorf("missing %s", strings.Join(f.needs[len(args):], " and "))
	}
	for i, arg := range args {
		kind := f.kind(i, i == len(args)-1)
		if (kind == inDfs || kind == inDfsOrInput && arg != transfer.Standard) && !strings.HasPrefix(arg, "/") {
			return fmt.Errorf("%q: paths in dfs start with a slash", arg)
		}
	}
	return nil
}

// complete cannot know which operand is the last. Where either side would do, the first
// operand is a source, and a later one is in dfs if it starts with a slash and matches there.
func (f fileCommand) complete(cmd *cobra.Command, s *leaderSettings, index int, prefix string) (paths []string, directive cobra.ShellCompDirective) {
	kinds := []operandKind{f.kind(index, false), f.kind(index, index > 0)}
	mayBeLocal := slices.Contains(kinds, onThisMachine)
	mayBeInDfs := slices.Contains(kinds, inDfs) || slices.Contains(kinds, inDfsOrInput)
	if mayBeInDfs && (strings.HasPrefix(prefix, "/") || prefix == "" && kinds[1] != onThisMachine) && prepare(cmd, nil) == nil {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
		defer cancel()
		s.timeout = completionPatience
		_ = s.withClient(ctx, func(c *client.Client) error { // There is nobody to tell.
			paths = files.Complete(ctx, c, prefix)
			return nil
		})
	}
	switch {
	case len(paths) == 0 && mayBeLocal:
		return nil, cobra.ShellCompDirectiveDefault
	case slices.ContainsFunc(paths, func(path string) bool { return strings.HasSuffix(path, "/") }):
		directive = cobra.ShellCompDirectiveNoSpace
	}
	return paths, directive | cobra.ShellCompDirectiveNoFileComp
}

// addRecursiveFlags adds -r and -R, which cp and rm both take.
func addRecursiveFlags(flags *pflag.FlagSet, recursive *bool, usage string) {
	flags.BoolVarP(recursive, "recursive", "r", false, usage+" (also -R)")
	flags.BoolVarP(recursive, "R", "R", false, "")
	flags.Lookup("R").Hidden = true
}

// addShortWord takes a word that starts with a minus, one letter after another, as hidden flags.
func addShortWord(flags *pflag.FlagSet, letters string, take func(letter string)) {
	for letter := range strings.SplitSeq(letters, "") {
		flags.BoolFuncP("minus-"+letter, letter, "", func(string) error {
			take(letter)
			return nil
		})
		flags.Lookup("minus-" + letter).Hidden = true
	}
}
