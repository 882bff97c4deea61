// Package defaults finds the masters and the key: as given, else in the
// environment, else in the settings file, else in files of their own under /etc/dfs.
package defaults

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/dfs/dfs/internal/conffile"
	"github.com/dfs/dfs/internal/masters"
	"github.com/dfs/dfs/internal/trust"
)

// The files of last resort.
const (
	KeyFile     = "/etc/dfs/key"
	MastersFile = "/etc/dfs/masters"
)

// The environment variables.
const (
	KeyVariable     = "DFS_KEY_FILE"
	MastersVariable = "DFS_MASTER"
)

// lookUp returns "" for a setting that is nowhere.
func lookUp(given, variable, name string) (string, error) {
	if given = cmp.Or(given, os.Getenv(variable)); given != "" {
		return given, nil
	}
	file, err := conffile.Load()
	if found := file.Find("", name); len(found) > 0 {
		return conffile.Unquote(found[0].Value), nil
	}
	return "", err
}

// Key loads the cluster key. file may be empty.
func Key(file string) (*trust.Key, error) {
	given, err := lookUp(file, KeyVariable, "key")
	if err != nil {
		return nil, err
	}
	key, err := trust.LoadKey(cmp.Or(given, KeyFile))
	if given == "" && errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no cluster key: pass --key FILE (or -o key=FILE to mount), set DFS_KEY_FILE or put it in %s; `dfs keygen FILE` makes one", KeyFile)
	}
	return key, err
}

// Masters returns the masters' addresses. list may be empty.
func Masters(list string) ([]string, error) {
	if given, err := lookUp(list, MastersVariable, "master"); err != nil {
		return nil, err
	} else if given != "" {
		return masters.Parse(given)
	}
	text, err := os.ReadFile(MastersFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no master address: pass --master HOST[:PORT], set DFS_MASTER or write `master = HOST` in %s", conffile.DefaultPath)
	} else if err != nil {
		return nil, err
	}
	addrs, err := parseMastersFile(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", MastersFile, err)
	}
	return addrs, nil
}

// parseMastersFile takes addresses between commas or white space, and comments after #.
func parseMastersFile(text string) ([]string, error) {
	var items []string
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line, _, _ = strings.Cut(line, "#")
		items = append(items, strings.Fields(strings.ReplaceAll(line, ",", " "))...)
	}
	return masters.Parse(strings.Join(items, ","))
}
