package manual

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

func manPage(cmd *cobra.Command) string {
	var page strings.Builder
	fmt.Fprintf(&page, ".TH %s 1 \"\" %s \"User Commands\"\n.nh\n.ad l\n", strings.ToUpper(pageName(cmd)), cmd.Root().Name())
	fmt.Fprintf(&page, ".SH NAME\n%s \\- %s\n", roff(pageName(cmd)), roff(cmd.Short))
	fmt.Fprintf(&page, ".SH SYNOPSIS\n\\fB%s\\fR\n.SH DESCRIPTION\n", roff(synopsis(cmd)))
	for _, p := range description(cmd) {
		if p.verbatim {
			fmt.Fprintf(&page, ".nf\n%s\n.fi\n.PP\n", roff(p.text))
		} else {
			fmt.Fprintf(&page, "%s\n.PP\n", roff(p.text))
		}
	}
	var commands []option
	for _, child := range children(cmd) {
		commands = append(commands, option{pageName(child) + "(1)", child.Short})
	}
	manList(&page, "COMMANDS", commands)
	manList(&page, "OPTIONS", options(cmd))
	if cmd.Example != "" {
		fmt.Fprintf(&page, ".SH EXAMPLES\n.nf\n%s\n.fi\n", roff(examples(cmd)))
	}
	if cmd.HasParent() {
		fmt.Fprintf(&page, ".SH SEE ALSO\n.BR %s (1)\n", roff(pageName(cmd.Parent())))
	}
	return strings.ReplaceAll(page.String(), ".PP\n.SH", ".SH")
}

func manList(page *strings.Builder, title string, list []option) {
	if len(list) > 0 {
		fmt.Fprintf(page, ".SH %s\n", title)
	}
	for _, o := range list {
		fmt.Fprintf(page, ".TP\n\\fB%s\\fR\n%s\n", roff(o.spelling), roff(o.meaning))
	}
}

// roff keeps text from being read as requests, and from being set in characters that a shell does not know.
func roff(text string) string {
	return strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "\n.", "\n\\&.").Replace("\n" + text)[1:]
}
