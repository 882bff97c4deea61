package preset

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/dfs/dfs/internal/conffile"
)

// check covers the sections of all commands, so that a mistake shows at once, and not at a server's next start.
func check(root *cobra.Command, file conffile.File) error {
	for _, section := range file {
		known, err := namesUnder(root, section)
		if err != nil {
			return err
		}
		for _, setting := range section.Settings {
			repeatable, ok := known[setting.Name]
			if !ok {
				return unknownSetting(section.Name, setting, slices.Sorted(maps.Keys(known)))
			}
			if all := file.Find(section.Name, setting.Name); len(all) > 1 && !repeatable {
				return fmt.Errorf("%s: %q is set already, on line %d", all[1].Place, setting.Name, all[0].Line)
			}
		}
	}
	return nil
}

// namesUnder maps what a section may hold to whether it may be repeated.
func namesUnder(root *cobra.Command, section conffile.Section) (map[string]bool, error) {
	names := map[string]bool{}
	if section.Name == "" {
		for name := range shared {
			names[name] = false
		}
		return names, nil
	}
	cmd, _, err := root.Find(strings.Fields(section.Name))
	if err != nil || sectionOf(cmd) != section.Name {
		return nil, fmt.Errorf("%s: unknown section %q; a heading is the name of a command, such as [chunkd]", section.Place, section.Name)
	}
	for _, flag := range flagsOf(cmd) {
		names[flag.Name] = isList(flag)
	}
	return names, nil
}

func unknownSetting(section string, setting conffile.Setting, known []string) error {
	hint := fmt.Sprintf("[%s] takes %s", section, strings.Join(known, ", "))
	switch {
	case section == "":
		hint = "only " + strings.Join(known, ", ") + " may stand before a heading such as [chunkd]"
	case len(known) == 0:
		hint = fmt.Sprintf("[%s] takes none", section)
	}
	return fmt.Errorf("%s: unknown setting %q; %s", setting.Place, setting.Name, hint)
}
