package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/dfs/dfs/tools/term"
)

// version is set by the linker for a package: -X main.version=V.
var version string

// versionReport is the output of --json. Scripts depend on its names.
type versionReport struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version [--json]", Short: "Print the version of this program", Example: "  dfs version", Args: operands()}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		report := versionReport{version, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
		if build, ok := debug.ReadBuildInfo(); ok && version == "" {
			report.Version = build.Main.Version
		}
		if *asJSON {
			return term.JSON(cmd.OutOrStdout(), report)
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "dfs %s (%s, %s)\n", report.Version, report.Go, report.Platform)
		return err
	}
	return cmd
}
