package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dfs/dfs/tools/manual"
)

func TestTheReferenceIsCurrent(t *testing.T) {
	page, err := os.ReadFile("../../docs/commands.md")
	require.NoError(t, err)
	require.Equal(t, reference(newRootCommand()), string(page), "run `make reference`")
}

func eachCommand(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() && child.Name() != "completion" {
			eachCommand(child, visit)
		}
	}
}

// checkLine demands that a command line names a command, and only flags that it has.
func checkLine(t *testing.T, line string) {
	cmd, args, err := newRootCommand().Find(strings.Fields(line))
	if !assert.NoError(t, err, line) {
		return
	}
	for _, arg := range args {
		if name, long := strings.CutPrefix(arg, "--"); long {
			name, _, _ = strings.Cut(name, "=")
			assert.NotNil(t, cmd.Flags().Lookup(name), line)
		} else if letters, short := strings.CutPrefix(arg, "-"); short {
			for _, letter := range letters {
				assert.NotNil(t, cmd.Flags().ShorthandLookup(string(letter)), line)
			}
		}
	}
}

func TestExamplesUseRealFlags(t *testing.T) {
	eachCommand(newRootCommand(), func(cmd *cobra.Command) {
		assert.Contains(t, cmd.Example, cmd.CommandPath(), "needs an example")
		for _, match := range regexp.MustCompile(`(?m)(?:^| )dfs ([a-z][^|#&<>)\n]*)`).FindAllStringSubmatch(cmd.Example, -1) {
			checkLine(t, match[1])
		}
	})
	page, err := os.ReadFile("../../docs/hdfs.md")
	require.NoError(t, err)
	for _, match := range regexp.MustCompile("`dfs ([^`]*)`").FindAllStringSubmatch(string(page), -1) {
		checkLine(t, match[1])
	}
}

func TestManualFiles(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, manual.Write(newRootCommand(), dir))
	eachCommand(newRootCommand(), func(cmd *cobra.Command) {
		page, err := os.ReadFile(filepath.Join(dir, "man/man1", strings.ReplaceAll(cmd.CommandPath(), " ", "-")+".1"))
		require.NoError(t, err)
		assert.Contains(t, string(page), ".SH EXAMPLES")
		for _, request := range regexp.MustCompile(`(?m)^[.']\S*`).FindAllString(string(page), -1) {
			assert.Contains(t, strings.Fields(".TH .SH .PP .TP .BR .nf .fi .nh .ad"), request, cmd.CommandPath())
		}
	})
	for _, name := range []string{"bash-completion/completions/dfs", "zsh/vendor-completions/_dfs", "fish/vendor_completions.d/dfs.fish"} {
		assert.FileExists(t, filepath.Join(dir, name))
	}
}
