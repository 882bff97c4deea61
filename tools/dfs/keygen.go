package main

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/dfs/dfs/internal/defaults"
	"github.com/dfs/dfs/internal/trust"
)

func newKeygenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "keygen FILE",
		Short: "Make a cluster key",
		Long: `Make a cluster key. Every master, chunkd and client needs a copy, and whoever
has one can read and change all files. Missing parent folders are made, and an
existing FILE is never overwritten.`,
		Example: "  dfs keygen " + defaults.KeyFile,
		Args:    operands("FILE"),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := os.MkdirAll(filepath.Dir(args[0]), 0o755); err != nil {
				return err
			}
			return trust.GenerateKey(args[0])
		},
	}
}
