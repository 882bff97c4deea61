// Package manual turns a tree of commands into man pages, shell completions and
// a reference in Markdown.
package manual

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

// Write puts man pages and completions in dir, laid out as in /usr/share.
func Write(root *cobra.Command, dir string) error {
	var bash, zsh, fish bytes.Buffer
	if err := errors.Join(root.GenBashCompletionV2(&bash, true), root.GenZshCompletion(&zsh), root.GenFishCompletion(&fish, true)); err != nil {
		return err
	}
	files := map[string]string{
		"bash-completion/completions/" + root.Name():         bash.String(),
		"zsh/vendor-completions/_" + root.Name():             zsh.String(),
		"fish/vendor_completions.d/" + root.Name() + ".fish": fish.String(),
	}
	for _, cmd := range documented(root) {
		files["man/man1/"+pageName(cmd)+".1"] = manPage(cmd)
	}
	for name, text := range files {
		name = filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(name, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// documented lists cmd and the commands below it that help shows.
func documented(cmd *cobra.Command) []*cobra.Command {
	list := []*cobra.Command{cmd}
	for _, child := range children(cmd) {
		list = append(list, documented(child)...)
	}
	return list
}

func children(cmd *cobra.Command) (list []*cobra.Command) {
	if cmd.Name() == "completion" { // cobra's pages for each shell say nothing about dfs
		return nil
	}
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() {
			list = append(list, child)
		}
	}
	return list
}

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

func synopsis(cmd *cobra.Command) string {
	if !cmd.HasParent() {
		return cmd.Name() + " COMMAND"
	}
	return cmd.Parent().CommandPath() + " " + cmd.Use
}

// paragraph is a part of a description. One with an indented line keeps its layout.
type paragraph struct {
	text     string
	verbatim bool
}

func description(cmd *cobra.Command) (list []paragraph) {
	text := cmd.Long
	if text == "" {
		text = cmd.Short + "."
	}
	for part := range strings.SplitSeq(strings.Trim(text, "\n"), "\n\n") {
		part = strings.Trim(part, "\n")
		list = append(list, paragraph{part, strings.Contains("\n"+part, "\n ") || strings.Contains(part, "\t")})
	}
	return list
}

func examples(cmd *cobra.Command) string {
	return strings.ReplaceAll("\n"+strings.Trim(cmd.Example, "\n"), "\n  ", "\n")[1:]
}
