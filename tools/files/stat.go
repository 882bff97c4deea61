package files

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/term"
)

const defaultStatFormat = `  File: %N
  Type: %F
  Size: %-15s Blocks: %b
 Inode: %-15i Links: %h
Access: (%04a/%A)  Uid: (%u/%U)  Gid: (%g/%G)
Copies: %-15r Block size: %o
Access: %x
Modify: %y
Change: %z`

var statDirective = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?s)%([-0]?[0-9]{0,3})(.?)`) })

// Stat describes files.
type Stat struct {
	Dereference, JSON bool
	Format            string
}

// Run implements Command.
func (c *Stat) Run(s *Shell, names []string) error {
	format := c.Format
	if format == "" {
		format = defaultStatFormat
	}
	for _, match := range statDirective().FindAllStringSubmatch(format, -1) {
		if _, known := s.statField(match[2], "", &client.Attr{}); !known {
			return fmt.Errorf("--format: unknown directive %q", match[0])
		}
	}
	json, end := s.list(c.JSON)
	defer end()
	s.each(names, func(name string) error {
		attr, err := s.stat(name, c.Dereference)
		switch {
		case err != nil:
		case c.JSON:
			json.add(s.fileReport(name, attr))
		default:
			fmt.Fprintln(s.out, statDirective().ReplaceAllStringFunc(format, func(directive string) string {
				match := statDirective().FindStringSubmatch(directive)
				text, _ := s.statField(match[2], name, attr)
				return fmt.Sprintf("%"+match[1]+"s", text)
			}))
		}
		return err
	})
	return nil
}

func (s *Shell) statField(letter, name string, a *client.Attr) (text string, known bool) {
	stamp := func(nanos int64) string {
		t := time.Unix(0, nanos)
		if letter == strings.ToLower(letter) {
			return t.Format("2006-01-02 15:04:05.000000000 -0700")
		}
		return strconv.FormatInt(t.Unix(), 10)
	}
	quoted := "'" + term.Escape(name) + "'"
	if len(a.Target) > 0 {
		quoted += " -> '" + term.Escape(string(a.Target)) + "'"
	}
	text, known = map[string]string{
		"%": "%", "n": s.shown(name), "N": quoted, "F": kindOf(a).words,
		"s": decimal(a.Size), "b": decimal(divideUp(a.Allocated, sector)), "B": strconv.Itoa(sector),
		"a": fmt.Sprintf("%o", a.Mode&0o7777), "A": modeString(a), "f": fmt.Sprintf("%x", a.Mode),
		"u": decimal(a.UID), "U": s.accounts.user(a.UID), "g": decimal(a.GID), "G": s.accounts.group(a.GID),
		"i": decimal(a.Ino), "h": decimal(a.Nlink), "r": decimal(a.Replication), "o": decimal(a.BlockSize),
		"x": stamp(a.Atime), "X": stamp(a.Atime), "y": stamp(a.Mtime), "Y": stamp(a.Mtime), "z": stamp(a.Ctime), "Z": stamp(a.Ctime),
	}[letter]
	return text, known
}
