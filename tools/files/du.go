package files

import (
	"fmt"
	"io/fs"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/term"
	"github.com/dfs/dfs/tools/tree"
)

// Du adds up the space that trees take, without replication.
type Du struct {
	Summarize, All, Total  bool
	Human, Apparent, Bytes bool
	KiB, MiB, JSON         bool
	// MaxDepth is negative for no limit.
	MaxDepth int
}

// duReport is the output of --json. Scripts depend on its names.
type duReport struct {
	term.Path
	usage
}

type usage struct {
	Bytes uint64 `json:"bytes"`
	// Files counts directories too, and the path itself.
	Files uint64 `json:"files"`
}

func (u *usage) add(more usage) { u.Bytes, u.Files = u.Bytes+more.Bytes, u.Files+more.Files }

type measuring struct {
	*Shell
	Du
	json *jsonList
	// Operands and files with several names can be met twice, and count once.
	operands, counted map[uint64]bool
	// above has the directories that hold an operand, which their quotas count too.
	above map[uint64]bool
}

// Run implements Command.
func (c *Du) Run(s *Shell, names []string) error {
	if len(names) == 0 {
		names = []string{"/"}
	}
	json, end := s.list(c.JSON)
	defer end()
	m := &measuring{Shell: s, Du: *c, json: json, operands: map[uint64]bool{}, counted: map[uint64]bool{}, above: map[uint64]bool{}}
	if m.Apparent = c.Apparent || c.Bytes; c.Summarize {
		m.MaxDepth = 0
	}
	if len(names) > 1 {
		m.noteOperands(names)
	}
	var total usage
	s.each(names, func(name string) error {
		attr, err := s.stat(name, false)
		if err == nil {
			total.add(m.measure(name, attr, 0))
		}
		return err
	})
	if c.Total {
		m.print("total", total)
	}
	return nil
}

func (m *measuring) noteOperands(names []string) {
	for _, name := range names {
		attr, err := m.stat(name, false)
		if err != nil {
			continue
		}
		m.operands[attr.Ino] = true
		dir, _ := tree.Split(name)
		for _, ino := range tree.Above(m.ctx, m.client, dir) {
			m.above[ino] = m.above[ino] || ino != attr.Ino
		}
	}
}

func (m *measuring) measure(name string, attr *client.Attr, depth int) usage {
	if m.counted[attr.Ino] {
		return usage{}
	}
	if m.operands[attr.Ino] || attr.Nlink > 1 && !attr.IsDir() {
		m.counted[attr.Ino] = true
	}
	sum := usage{attr.Allocated, 1}
	if m.Apparent && !attr.IsDir() {
		sum.Bytes = attr.Size
	}
	if attr.IsDir() {
		sum.add(m.below(name, attr, depth))
	}
	if (depth == 0 || attr.IsDir() || m.All) && (m.MaxDepth < 0 || depth <= m.MaxDepth) {
		m.print(name, sum)
	}
	return sum
}

func (m *measuring) below(name string, attr *client.Attr, depth int) (sum usage) {
	if depth == m.MaxDepth && !m.Apparent && !m.above[attr.Ino] {
		if quota, ok, err := m.client.Quota(m.ctx, name); ok && err == nil {
			return usage{quota.Bytes, quota.Files}
		}
	}
	m.fail(name, m.withDir(name, func(dir *client.File) error {
		return tree.Entries(m.ctx, dir, func(entry fs.DirEntry) {
			child := tree.Join(name, entry.Name())
			if attr, err := m.stat(child, false); !tree.Missing(err) && !m.fail(child, err) {
				sum.add(m.measure(child, attr, depth+1))
			}
		})
	}))
	return sum
}

func (m *measuring) print(name string, u usage) {
	unit := uint64(1024)
	if m.MiB {
		unit = 1 << 20
	} else if m.Bytes && !m.KiB {
		unit = 1
	}
	switch {
	case m.ctx.Err() != nil: // The sum is not whole.
	case m.JSON:
		m.json.add(duReport{term.NewPath(name), u})
	default:
		fmt.Fprintf(m.out, "%s\t%s\n", amount(u.Bytes, unit, m.Human), m.shown(name))
	}
	if m.terminal {
		m.flush()
	}
}
