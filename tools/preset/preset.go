// Package preset gives the flags that a command line leaves out their values
// from the environment, or else from the settings file. It works on any cobra
// command: --lease-term of `dfs master` is DFS_MASTER_LEASE_TERM, and lease-term under [master].
package preset

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/dfs/dfs/internal/conffile"
	"github.com/dfs/dfs/internal/defaults"
)

// rivalsAnnotation is where cobra notes the groups of MarkFlagsMutuallyExclusive.
const rivalsAnnotation = "cobra_annotation_mutually_exclusive"

// shared are the flags that mean the same in all commands, with their variables.
// Only they may stand before the first heading.
var shared = map[string]string{
	"master": defaults.MastersVariable, "key": defaults.KeyVariable, "log-format": "DFS_LOG_FORMAT", "debug": "DFS_DEBUG",
}

// Layered is a list flag whose presets are not replaced by the command line, but lie beneath it.
type Layered interface {
	// SetBeneath adds items that everything set so far overrides.
	SetBeneath(items []string) error
}

// value is a text, and where it was found.
type value struct{ origin, text string }

// source looks a flag up.
type source func(flag string) []value

// Apply checks the names in all of file, and then presets the flags of cmd.
func Apply(cmd *cobra.Command, getenv func(string) string, file conffile.File) error {
	if err := check(cmd.Root(), file); err != nil {
		return err
	}
	section := sectionOf(cmd)
	for _, find := range []source{
		variables(getenv, func(flag string) string { return variableOf(section, flag) }),
		variables(getenv, func(flag string) string { return shared[flag] }),
		lines(file, section),
		lines(file, ""),
	} {
		if err := fill(cmd, find); err != nil {
			return err
		}
	}
	return nil
}

// Takes says whether cmd has anything to preset.
func Takes(cmd *cobra.Command) bool { return len(flagsOf(cmd)) > 0 }

func sectionOf(cmd *cobra.Command) string {
	return strings.Join(strings.Fields(cmd.CommandPath())[1:], " ")
}

func variableOf(section, flag string) string {
	return strings.ToUpper(strings.NewReplacer(" ", "_", "-", "_").Replace("dfs " + section + " " + flag))
}

func flagsOf(cmd *cobra.Command) (flags []*pflag.Flag) {
	for _, set := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
		set.VisitAll(func(flag *pflag.Flag) {
			if flag.Name != "help" {
				flags = append(flags, flag)
			}
		})
	}
	return flags
}

func variables(getenv func(string) string, nameOf func(flag string) string) source {
	return func(flag string) []value {
		name := nameOf(flag)
		if text := getenv(name); text != "" {
			return []value{{"$" + name, text}}
		}
		return nil
	}
}

func lines(file conffile.File, section string) source {
	return func(flag string) (values []value) {
		for _, setting := range file.Find(section, flag) {
			values = append(values, value{fmt.Sprintf("%s: %s", setting.Place, flag), setting.Value})
		}
		return values
	}
}

// fill sets the flags that no earlier source has decided.
func fill(cmd *cobra.Command, find source) error {
	open := slices.DeleteFunc(flagsOf(cmd), func(flag *pflag.Flag) bool { return decided(cmd.Flags(), flag) })
	for _, flag := range open {
		values := find(flag.Name)
		if _, layered := flag.Value.(Layered); layered {
			slices.Reverse(values)
		}
		for _, v := range values {
			if err := set(flag, v.text); err != nil {
				return fmt.Errorf("%s: %w", v.origin, err)
			}
			flag.Changed = true
		}
	}
	return nil
}

// decided is also true for a flag that excludes one that is set: --join overrides a preset --peers.
func decided(flags *pflag.FlagSet, flag *pflag.Flag) bool {
	if _, layered := flag.Value.(Layered); layered {
		return false
	}
	rivals := strings.Fields(strings.Join(flag.Annotations[rivalsAnnotation], " "))
	return flag.Changed || slices.ContainsFunc(rivals, flags.Changed)
}

func isList(flag *pflag.Flag) bool {
	switch flag.Value.(type) {
	case Layered, pflag.SliceValue:
		return true
	}
	return false
}

func set(flag *pflag.Flag, text string) error {
	if layered, ok := flag.Value.(Layered); ok {
		return layered.SetBeneath(conffile.Items(conffile.Unquote(text)))
	}
	items := []string{conffile.Unquote(text)}
	if isList(flag) {
		items = conffile.Items(text)
	}
	for _, item := range items {
		if flag.Value.Type() == "bool" {
			if item = booleans[strings.ToLower(item)]; item == "" {
				return fmt.Errorf("want yes or no, not %q", text)
			}
		}
		if err := flag.Value.Set(item); err != nil {
			return fmt.Errorf("bad value %q: %w", item, err)
		}
	}
	return nil
}

var booleans = map[string]string{
	"yes": "true", "true": "true", "on": "true", "1": "true",
	"no": "false", "false": "false", "off": "false", "0": "false",
}
