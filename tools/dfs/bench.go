package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/bench"
	"github.com/dfs/dfs/tools/term"
)

// libraryPatience bounds connecting to the cluster, and leaving it.
const libraryPatience = 10 * time.Second

type benchCommand struct {
	settings
	config          bench.Config
	second          string
	library, asJSON bool
}

func newBenchCommand() *cobra.Command {
	b := benchCommand{config: bench.Config{Size: 1 << 30, Time: 2 * time.Second}}
	cmd := &cobra.Command{
		Use:   "bench DIR [--second DIR2 | --library]",
		Short: "Time everyday work in any folder, on dfs or not",
		Long: `Time everyday work in any folder, on dfs or not. Higher is better.

The work is done in a new subdirectory, which needs room for two big files and
the tree, and is removed at the end. Every byte that is read is checked.

` + bench.Help(),
		Example: `  dfs bench /mnt/dfs
  dfs bench /mnt/a --second /mnt/b          # two mounts of one filesystem
  dfs bench /mnt/nfs --only write-big,read-big --size 4GiB
  dfs bench /mnt/dfs --only write-tree,read-tree --shape tiny --jobs 8 --json
  dfs bench --library /scratch --master m1  # the Go library, without a mount`,
		Args: operands("DIR"),
		RunE: b.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&b.second, "second", "", "read through `DIR2`, the same folder on another mount")
	flags.BoolVar(&b.library, "library", false, "DIR is a path in dfs, used by two clients of the Go library")
	flags.StringSliceVar(&b.config.Only, "only", nil, "report just these workloads, as `A,B`")
	flags.Var((*term.SizeFlag)(&b.config.Size), "size", "`SIZE` of a big file")
	flags.IntVar(&b.config.Files, "files", 0, "`N` files in the tree (default by shape)")
	flags.StringVar(&b.config.Shape, "shape", "source", "`SHAPE` of the tree")
	flags.IntVar(&b.config.Jobs, "jobs", 1, "run `N` of each workload at once, which share the size and the files")
	flags.Var((*term.DurationFlag)(&b.config.Time), "time", "how long a workload that repeats one small step goes on")
	flags.BoolVar(&b.config.Settle, "settle", false, "sync this machine and touch its free memory before each workload, for servers that run on it")
	flags.BoolVar(&b.asJSON, "json", false, "print JSON")
	b.addMasterFlag(cmd)
	b.addKeyFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("second", "library")
	return cmd
}

func (b *benchCommand) run(cmd *cobra.Command, args []string) error {
	if args[0] == "" {
		return usageError(cmd, errors.New("DIR is empty"))
	}
	if err := b.config.Check(); err != nil {
		return usageError(cmd, err)
	}
	if b.library {
		return b.withClient(cmd.Context(), func(first *client.Client) error {
			return b.withClient(cmd.Context(), func(second *client.Client) error {
				b.config.First, b.config.Second = bench.Library(cmd.Context(), first, args[0]), bench.Library(cmd.Context(), second, args[0])
				return b.measure(cmd)
			})
		})
	}
	// A thread that waits for the kernel keeps its processor for a while. With too few of
	// those, the jobs would take turns.
	runtime.GOMAXPROCS(max(runtime.GOMAXPROCS(0), b.config.Jobs, bench.Readers))
	b.config.First = bench.OS(args[0])
	if b.second != "" {
		b.config.Second = bench.OS(b.second)
	}
	return b.measure(cmd)
}

func (b *benchCommand) withClient(ctx context.Context, use func(*client.Client) error) error {
	return b.withSession(ctx, libraryPatience, client.Config{}, use)
}

// measure prints the results so far also when a workload fails.
func (b *benchCommand) measure(cmd *cobra.Command) error {
	out, report := cmd.OutOrStdout(), bench.Report{Notes: b.config.Notes(), Results: []bench.Result{}}
	if b.asJSON {
		err := bench.Run(cmd.Context(), b.config, func(r bench.Result) { report.Results = append(report.Results, r) })
		return errors.Join(err, term.JSON(out, report))
	}
	err := bench.Run(cmd.Context(), b.config, func(r bench.Result) {
		fmt.Fprintf(out, "%-16s %10s %s\n", r.Workload, bench.FormatRate(r.Rate), r.Unit)
	})
	if err != nil {
		return err
	}
	for _, note := range report.Notes {
		fmt.Fprintf(out, "\n%s\n", note)
	}
	return nil
}
