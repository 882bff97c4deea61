package files

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/tree"
)

// Ls lists files and directories.
type Ls struct {
	Long, Numeric, Human, Inode, OneALine bool
	All, AlmostAll, Directory, Recursive  bool
	ByTime, BySize, Unsorted, Reverse     bool
	Classify, JSON                        bool
}

// listed is a line of a listing. It has attributes only if they are needed.
type listed struct {
	name, path string
	isDir      bool
	attr       *client.Attr
}

type listing struct {
	*Shell
	Ls
	json *jsonList
	// headed says that directories get a heading, and started that something was printed.
	headed, started bool
}

// Run implements Command.
func (c *Ls) Run(s *Shell, names []string) error {
	if len(names) == 0 {
		names = []string{"/"}
	}
	json, end := s.list(c.JSON)
	defer end()
	l := &listing{Shell: s, Ls: *c, json: json, headed: len(names) > 1 || c.Recursive}
	l.Long = c.Long || c.Numeric
	var plain, dirs []listed
	s.each(names, func(name string) error {
		attr, err := l.operand(name)
		if err == nil && attr.IsDir() && !c.Directory {
			dirs = append(dirs, listed{name, name, true, attr})
		} else if err == nil {
			plain = append(plain, listed{name, name, false, attr})
		}
		return err
	})
	l.print(l.sorted(plain))
	l.started = len(plain) > 0
	for _, dir := range l.sorted(dirs) {
		l.directory(dir.path)
	}
	return nil
}

// operand follows a link to a directory, except where the link itself is of interest.
func (l *listing) operand(name string) (*client.Attr, error) {
	if !l.Long && !l.Directory && !l.Classify {
		if attr, err := l.stat(name, true); err == nil && attr.IsDir() {
			return attr, nil
		}
	}
	return l.stat(name, false)
}

func (l *listing) directory(name string) {
	var held []listed
	streams := l.Unsorted && !l.Long && !l.terminal || l.Unsorted && l.JSON
	err := l.entries(name, func(entry listed) {
		if streams {
			l.print([]listed{entry})
		}
		if !streams || l.Recursive && entry.isDir {
			held = append(held, entry)
		}
	})
	if l.fail(name, err) {
		return
	}
	if l.Long && !l.JSON {
		var sectors uint64
		for _, entry := range held {
			sectors += divideUp(entry.attr.Allocated, sector)
		}
		fmt.Fprintln(l.out, "total", amount(sectors*sector, 1024, l.Human))
	}
	if held = l.sorted(held); !streams {
		l.print(held)
	}
	for _, entry := range held {
		if l.Recursive && entry.isDir && l.ctx.Err() == nil {
			l.directory(entry.path)
		}
	}
}

func (l *listing) entries(dirName string, add func(listed)) error {
	detailed := l.Long || l.Inode || l.Classify || l.ByTime || l.BySize || l.JSON
	return l.withDir(dirName+"/", func(dir *client.File) error {
		l.heading(dirName)
		for _, name := range []string{".", ".."} {
			if path := tree.Join(dirName, name); l.All && !l.AlmostAll {
				if attr, err := l.stat(path, false); !l.fail(path, err) {
					add(listed{name, path, false, attr})
				}
			}
		}
		return tree.Entries(l.ctx, dir, func(found fs.DirEntry) {
			entry := listed{name: found.Name(), path: tree.Join(dirName, found.Name()), isDir: found.IsDir()}
			if strings.HasPrefix(entry.name, ".") && !l.All && !l.AlmostAll {
				return
			}
			var err error
			if detailed {
				entry.attr, err = l.stat(entry.path, false)
			}
			if !tree.Missing(err) && !l.fail(entry.path, err) {
				add(entry)
			}
		})
	})
}

func (l *listing) heading(name string) {
	if l.headed && !l.JSON {
		if l.started {
			fmt.Fprintln(l.out)
		}
		fmt.Fprintf(l.out, "%s:\n", l.shown(name))
	}
	l.started = true
}

func (l *listing) sorted(entries []listed) []listed {
	if l.Unsorted {
		return entries
	}
	slices.SortFunc(entries, func(a, b listed) (order int) {
		if l.BySize {
			order = cmp.Compare(b.attr.Size, a.attr.Size)
		} else if l.ByTime {
			order = cmp.Compare(b.attr.Mtime, a.attr.Mtime)
		}
		return cmp.Or(order, strings.Compare(a.name, b.name))
	})
	if l.Reverse {
		slices.Reverse(entries)
	}
	return entries
}
