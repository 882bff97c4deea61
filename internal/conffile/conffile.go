// Package conffile reads the settings file: lines of `name = value`, under
// headings such as [chunkd]. It leaves it to others to know the names.
package conffile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"
)

const (
	// DefaultPath is the file, unless PathVariable names another.
	DefaultPath  = "/etc/dfs/dfs.conf"
	PathVariable = "DFS_CONFIG"

	maxSize = 1 << 20
)

var (
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	// A comment starts a line or follows white space, outside double quotes.
	beforeComment = regexp.MustCompile(`^((?:"[^"]*"|[^"])*?)(?:^|\s)[#;]`)
)

// Place is a line of a file.
type Place struct {
	Path string
	Line int
}

func (p Place) String() string { return fmt.Sprintf("%s, line %d", p.Path, p.Line) }

// Setting is one line. Its name is in lower case, with hyphens between words.
type Setting struct {
	Place
	Name, Value string
}

// Section is a heading in lower case, and the lines under it. The one before any heading has no name.
type Section struct {
	Place
	Name     string
	Settings []Setting
}

// File is the sections in their order. A heading may occur more than once.
type File []Section

// Load reads the settings file. Only the default one may be missing.
func Load() (File, error) {
	named := os.Getenv(PathVariable)
	path := cmp.Or(named, DefaultPath)
	file, err := os.Open(path)
	if named == "" && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("settings: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return nil, fmt.Errorf("settings: %w", err)
	}
	if len(text) > maxSize {
		return nil, fmt.Errorf("%s is over 1 MiB, which is too large for a settings file", path)
	}
	return Parse(path, string(text))
}

// Parse reads text as editors save it. path is for messages.
func Parse(path, text string) (File, error) {
	if strings.Contains(text, "\x00") {
		return nil, fmt.Errorf("%s is UTF-16 or not text; save it as UTF-8", path)
	}
	file := File{{Place: Place{path, 1}}}
	for i, line := range strings.Split(lineEnds.Replace(strings.TrimPrefix(text, "\ufeff")), "\n") {
		if match := beforeComment.FindStringSubmatch(line); match != nil {
			line = match[1]
		}
		line = strings.TrimSpace(line)
		place, last := Place{path, i + 1}, &file[len(file)-1]
		name, value, isSetting := strings.Cut(line, "=")
		switch {
		case line == "":
		case line[0] == '[' && line[len(line)-1] == ']' && len(words(line[1:len(line)-1])) > 0:
			file = append(file, Section{Place: place, Name: strings.Join(words(line[1:len(line)-1]), " ")})
		case !isSetting || name == "":
			// The line is not shown: this may be a key file, named by mistake.
			return nil, fmt.Errorf("%s: want `name = value` or `[command]`", place)
		case strings.Count(value, `"`)%2 != 0:
			return nil, fmt.Errorf("%s: a quote is not closed", place)
		default:
			name = strings.Join(words(strings.NewReplacer("_", " ", "-", " ").Replace(name)), "-")
			last.Settings = append(last.Settings, Setting{place, name, strings.TrimSpace(value)})
		}
	}
	return file, nil
}

func words(text string) []string { return strings.Fields(strings.ToLower(text)) }

// Find returns the lines that give a value to a name in a section.
func (f File) Find(section, name string) (found []Setting) {
	for _, s := range f {
		for _, setting := range s.Settings {
			if s.Name == section && setting.Name == name && setting.Value != "" {
				found = append(found, setting)
			}
		}
	}
	return found
}

// Unquote removes the quotes around a whole value.
func Unquote(value string) string {
	for _, quote := range []string{`"`, `'`} {
		if strings.Count(value, quote) == 2 && strings.HasPrefix(value, quote) && strings.HasSuffix(value, quote) {
			return value[1 : len(value)-1]
		}
	}
	return value
}

// Items splits a list at the commas outside double quotes.
func Items(value string) (items []string) {
	quoted := false
	for _, item := range strings.FieldsFunc(value, func(r rune) bool {
		quoted = quoted != (r == '"')
		return r == ',' && !quoted
	}) {
		if item = Unquote(strings.TrimSpace(item)); item != "" {
			items = append(items, item)
		}
	}
	return items
}
