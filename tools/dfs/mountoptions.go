package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/dfs/dfs/mount/options"
)

// optionLists is the value of -o, in which later options win. mount(8) always
// passes some, so they add to those of the settings file and do not replace them.
type optionLists []string

func (o *optionLists) String() string { return strings.Join(*o, ",") }
func (*optionLists) Type() string     { return "options" }

func (o *optionLists) Set(list string) error {
	*o = append(*o, list)
	return nil
}

func (o *optionLists) SetBeneath(items []string) error {
	list := strings.Join(items, ",")
	var trial options.Options
	if err := trial.Apply(list, false); err != nil {
		return err
	}
	if trial.KeyFile != "" { // It would override --key.
		return errors.New("the key is a setting of its own: write `key = FILE`")
	}
	*o = slices.Insert(*o, 0, list)
	return nil
}
