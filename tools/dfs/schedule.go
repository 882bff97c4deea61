package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/dfs/dfs/proto/pb"
	"github.com/dfs/dfs/tools/term"
)

func newScheduleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "schedule",
		Short:   "Have the master make snapshots, and delete the oldest",
		Example: "  dfs snapshot schedule set hourly --every 1h --keep 24\n  dfs snapshot schedule list",
		Args:    operands(),
		RunE:    showHelp,
	}
	cmd.AddCommand(newScheduleSetCommand(), newScheduleListCommand(), newScheduleClearCommand())
	return cmd
}

func newScheduleSetCommand() *cobra.Command {
	var s leaderSettings
	cmd := &cobra.Command{
		Use:   "set NAME --every DURATION --keep N",
		Short: "Add or change a schedule",
		Long: "Add or change a schedule. Its snapshots are called NAME-TIME, and the first is made at once.\n" +
			"Only its own snapshots count towards N, and only they are deleted.",
		Example: "  dfs snapshot schedule set hourly --every 1h --keep 24\n  dfs snapshot schedule set daily --every 1d --keep 30",
		Args:    operands("NAME"),
	}
	s.addFlags(cmd)
	var period time.Duration
	cmd.Flags().Var((*term.DurationFlag)(&period), "every", "the time between snapshots")
	keep := cmd.Flags().Uint32("keep", 0, "keep the newest `N`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if period == 0 || *keep == 0 {
			return usageError(cmd, errors.New("--every and --keep are needed, and cannot be zero"))
		}
		if err := checkUTF8(cmd, args[0]); err != nil {
			return err
		}
		if _, err := listSnapshots(cmd.Context(), &s); err != nil {
			return err
		}
		schedule := &pb.SnapshotSchedule{Name: args[0], PeriodNanos: int64(period), Keep: *keep}
		return changeSnapshots(cmd.Context(), s, schedule, pb.SnapshotAdminClient.SetSnapshotSchedule)
	}
	return cmd
}

func newScheduleClearCommand() *cobra.Command {
	var s leaderSettings
	cmd := &cobra.Command{
		Use: "clear NAME", Short: "End a schedule; its snapshots stay", Example: "  dfs snapshot schedule clear hourly", Args: operands("NAME"),
	}
	s.addFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		list, err := listSnapshots(cmd.Context(), &s)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(list.Schedules, func(s *pb.SnapshotSchedule) bool { return s.Name == args[0] }) {
			return fmt.Errorf("there is no schedule %q; see `dfs snapshot schedule list`", args[0])
		}
		return changeSnapshots(cmd.Context(), s, &pb.SnapshotSchedule{Name: args[0]}, pb.SnapshotAdminClient.SetSnapshotSchedule)
	}
	return cmd
}

// scheduleReport is the output of --json. Scripts depend on its names.
type scheduleReport struct {
	Name         string `json:"name"`
	EverySeconds int64  `json:"every_seconds"`
	Keep         uint32 `json:"keep"`
}

func newScheduleListCommand() *cobra.Command {
	var s leaderSettings
	cmd := &cobra.Command{Use: "list [--json]", Short: "List the schedules", Example: "  dfs snapshot schedule list", Args: operands()}
	s.addFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		list, err := listSnapshots(cmd.Context(), &s)
		if err != nil {
			return err
		}
		if *asJSON {
			report := []scheduleReport{}
			for _, s := range list.Schedules {
				report = append(report, scheduleReport{s.Name, s.PeriodNanos / int64(time.Second), s.Keep})
			}
			return term.JSON(cmd.OutOrStdout(), report)
		}
		table := term.NewTable(cmd.OutOrStdout(), "NAME", "EVERY", "KEEP")
		for _, s := range list.Schedules {
			table.Row(s.Name, term.Duration(time.Duration(s.PeriodNanos)), fmt.Sprint(s.Keep))
		}
		return table.Flush()
	}
	return cmd
}
