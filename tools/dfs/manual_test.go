package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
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
	for _, page := range pages(t) {
		for _, match := range regexp.MustCompile("`dfs ([^`]*)`").FindAllStringSubmatch(page, -1) {
			checkLine(t, match[1])
		}
	}
}

// pages maps the paths of the docs to their text, without blocks of code.
func pages(t *testing.T) map[string]string {
	names, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	found := map[string]string{}
	for _, name := range append(names, "../../README.md", "../../CONTRIBUTING.md", "../../CHANGELOG.md") {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		found[name] = regexp.MustCompile("(?s)```.*?```").ReplaceAllString(string(text), "")
	}
	return found
}

func TestLinksLeadSomewhere(t *testing.T) {
	all, punctuation := pages(t), regexp.MustCompile(`[^\w -]`)
	var anchors []string
	for name, page := range all {
		for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
			anchors = append(anchors, name+"#"+strings.ReplaceAll(strings.ToLower(punctuation.ReplaceAllString(heading[1], "")), " ", "-"))
		}
	}
	for name, page := range all {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(#[^)]*)?\)`).FindAllStringSubmatch(page, -1) {
			target := name
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(name), link[1])
			}
			_, err := os.Stat(target)
			assert.NoError(t, err, name)
			assert.True(t, link[2] == "" || slices.Contains(anchors, target+link[2]), "%s links to %s%s", name, link[1], link[2])
		}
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
