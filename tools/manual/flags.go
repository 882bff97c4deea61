package manual

import (
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// option is a flag as help shows it.
type option struct{ spelling, meaning string }

func options(cmd *cobra.Command) (list []option) {
	add := func(flag *pflag.Flag) {
		if flag.Hidden || flag.Name == "help" {
			return
		}
		value, meaning := pflag.UnquoteUsage(flag)
		o := option{"--" + flag.Name, meaning}
		if flag.Shorthand != "" {
			o.spelling = "-" + flag.Shorthand + ", " + o.spelling
		}
		if value != "" {
			o.spelling += " " + value
		}
		if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, flag.DefValue) {
			o.meaning += " (default " + flag.DefValue + ")"
		}
		list = append(list, o)
	}
	cmd.LocalFlags().VisitAll(add)
	cmd.InheritedFlags().VisitAll(add)
	return list
}
