package manual

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// Reference describes every command on one page of Markdown. The flags that are
// named in shared stand once at the top, for the commands that agree on their meaning.
func Reference(root *cobra.Command, shared ...string) string {
	var page strings.Builder
	page.WriteString("# Commands\n\n<!-- Written by `make reference` from the commands' help. -->\n\n")
	writeDescription(&page, root)
	for _, group := range root.Groups() {
		fmt.Fprintf(&page, "| %s | |\n|---|---|\n", strings.TrimSuffix(group.Title, ":"))
		for _, cmd := range children(root) {
			if cmd.GroupID == group.ID {
				fmt.Fprintf(&page, "| [%s](#%s) | %s |\n", cmd.Name(), pageName(cmd), cell(cmd.Short))
			}
		}
		page.WriteString("\n")
	}
	commands := documented(root)[1:]
	common := commonOptions(commands, shared)
	page.WriteString("## Flags of many commands\n\n")
	writeOptions(&page, common, nil)
	for _, cmd := range commands {
		fmt.Fprintf(&page, "## %s\n\n```\n%s\n```\n\n", cmd.CommandPath(), synopsis(cmd))
		writeDescription(&page, cmd)
		writeOptions(&page, options(cmd), common)
		if cmd.Example != "" {
			fmt.Fprintf(&page, "```sh\n%s\n```\n\n", examples(cmd))
		}
	}
	return strings.TrimSuffix(page.String(), "\n")
}

// commonOptions returns the most frequent form of each named flag.
func commonOptions(commands []*cobra.Command, names []string) []option {
	common, uses := make([]option, len(names)), map[option]int{}
	for _, cmd := range commands {
		for _, o := range options(cmd) {
			if i := slices.Index(names, o.name()); i >= 0 {
				if uses[o]++; uses[o] > uses[common[i]] {
					common[i] = o
				}
			}
		}
	}
	return common
}

func (o option) name() string {
	_, long, _ := strings.Cut(o.spelling, "--")
	name, _, _ := strings.Cut(long, " ")
	return name
}

func writeDescription(page *strings.Builder, cmd *cobra.Command) {
	for _, p := range description(cmd) {
		if p.verbatim {
			fmt.Fprintf(page, "```\n%s\n```\n\n", p.text)
		} else {
			fmt.Fprintf(page, "%s\n\n", prose(p.text))
		}
	}
}

func writeOptions(page *strings.Builder, list, common []option) {
	var rows, also []string
	for _, o := range list {
		if slices.Contains(common, o) {
			also = append(also, "`--"+o.name()+"`")
		} else {
			rows = append(rows, fmt.Sprintf("| `%s` | %s |\n", strings.ReplaceAll(o.spelling, "|", `\|`), cell(o.meaning)))
		}
	}
	if len(also) > 0 {
		rows = append(rows, fmt.Sprintf("| %s | [as above](#flags-of-many-commands) |\n", strings.Join(also, ", ")))
	}
	if len(rows) > 0 {
		fmt.Fprintf(page, "| Flag | Meaning |\n|---|---|\n%s\n", strings.Join(rows, ""))
	}
}

// prose escapes what Markdown would take for markup, except in `code`.
func prose(text string) string {
	parts, escaper := strings.Split(text, "`"), strings.NewReplacer(`\`, `\\`, "*", `\*`, "<", `\<`, "$", `\$`)
	for i := 0; i < len(parts); i += 2 {
		parts[i] = escaper.Replace(parts[i])
	}
	return strings.Join(parts, "`")
}

func cell(text string) string { return strings.NewReplacer("|", `\|`, "\n", " ").Replace(prose(text)) }
