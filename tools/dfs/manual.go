package main

import (
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/dfs/dfs/tools/manual"
)

const overview = `dfs is a replicated network filesystem. This one program runs its servers, mounts it, works on its
files without a mount, and administers it.

Paths in dfs are absolute. Sizes are written as 4096, 64M or 1.5GiB, where M and MiB are 1024 times K or KiB,
and MB is 1000 times kB. Durations are written as 30s, 1h30m or 7d. Every long flag can also be set
in the environment, or in /etc/dfs/dfs.conf.

With --json, a path that is not UTF-8 also comes as "path_base64", which has the exact bytes.

The exit status is 0 on success and 1 on failure, unless a command's help names others.`

// addManual adds the commands that describe the program, and sorts all into groups.
func addManual(root *cobra.Command) {
	root.AddCommand(newVersionCommand(), newManualCommand())
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Use, completion.Short = "completion SHELL", "Print the completion script for a shell"
		completion.Long = "Print the completion script for bash, zsh, fish or powershell. The packages install the first three."
		completion.Example = "  source <(dfs completion bash)\n  dfs completion zsh --help    # how to install it"
	}
	root.InitDefaultHelpCmd()
	groups := []struct {
		title    string
		commands []string
	}{
		{"Running", []string{"up", "keygen", "master", "chunkd", "mount"}},
		{"Files", []string{
			"ls", "stat", "cat", "tail", "put", "get", "getmerge", "cp", "mv", "rm", "mkdir", "du", "df",
			"chmod", "chown", "truncate", "checksum", "locate", "setrep",
		}},
		{"Watching", []string{"status", "top", "clients", "console", "fsck", "bench"}},
		{"Administration", nil}, // all that no other group names
		{"About", []string{"version", "completion", "help"}},
	}
	for _, cmd := range root.Commands() {
		cmd.GroupID = "Administration"
	}
	for _, group := range groups {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, cmd := range root.Commands() {
			if slices.Contains(group.commands, cmd.Name()) {
				cmd.GroupID = group.title
			}
		}
	}
}

func newManualCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "manual [DIR]",
		Short:  "Write man pages and completions to DIR, laid out as in /usr/share, or print the command reference",
		Hidden: true,
		Args:   cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				return manual.Write(cmd.Root(), args[0])
			}
			_, err := io.WriteString(cmd.OutOrStdout(), reference(cmd.Root()))
			return err
		},
	}
}

func reference(root *cobra.Command) string { return manual.Reference(root, "master", "key", "timeout") }
