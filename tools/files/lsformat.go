package files

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/term"
)

func (l *listing) print(entries []listed) {
	if l.JSON {
		for _, entry := range entries {
			l.json.add(l.fileReport(entry.path, entry.attr))
		}
		return
	}
	rows := make([][]cell, len(entries))
	for i, entry := range entries {
		rows[i] = l.row(entry)
	}
	lines := align(rows)
	if l.terminal && !l.Long && !l.OneALine {
		width, _ := term.Width(l.Out)
		lines = columns(lines, width)
	}
	for _, line := range lines {
		fmt.Fprintln(l.out, line)
	}
}

// cell is a part of a line. Numbers are aligned to the right.
type cell struct {
	text  string
	right bool
}

func (l *listing) row(entry listed) (row []cell) {
	a, name := entry.attr, l.shown(entry.name)
	if l.Inode {
		row = append(row, cell{decimal(a.Ino), true})
	}
	if l.Long {
		user, group := decimal(a.UID), decimal(a.GID)
		userCell, groupCell := cell{user, true}, cell{group, true}
		if !l.Numeric {
			userCell, groupCell = account(l.accounts.user(a.UID), user), account(l.accounts.group(a.GID), group)
		}
		row = append(row, cell{text: modeString(a)}, cell{decimal(a.Nlink), true}, userCell, groupCell,
			cell{l.size(a), true}, cell{text: listedTime(time.Unix(0, a.Mtime), time.Now())})
		if a.Type() == syscall.S_IFLNK {
			name += " -> " + l.shown(string(a.Target))
		}
	}
	return append(row, cell{text: name + l.mark(entry)})
}

// mark is what -F puts after a name. In a long listing that is a link's target.
func (l *listing) mark(entry listed) string {
	if !l.Classify {
		return ""
	}
	a := entry.attr
	if l.Long && a.Type() == syscall.S_IFLNK {
		var err error
		if a, err = l.stat(entry.path, true); err != nil {
			return ""
		}
	}
	if a.Type() == syscall.S_IFREG && a.Mode&0o111 != 0 {
		return "*"
	}
	return kindOf(a).mark
}

func account(name, number string) cell { return cell{name, name == number} }

func (l *listing) size(a *client.Attr) string {
	if a.Type() == syscall.S_IFCHR || a.Type() == syscall.S_IFBLK {
		return fmt.Sprintf("%d, %d", unix.Major(uint64(a.Rdev)), unix.Minor(uint64(a.Rdev)))
	}
	return amount(a.Size, 1, l.Human)
}

func listedTime(t, now time.Time) string {
	const halfYear = 31556952 * time.Second / 2
	if age := now.Sub(t); age < 0 || age > halfYear {
		return t.Format("Jan _2  2006")
	}
	return t.Format("Jan _2 15:04")
}

// align joins each row's cells into a line. The last cell is not padded.
func align(rows [][]cell) []string {
	var widths []int
	for _, row := range rows {
		if widths == nil {
			widths = make([]int, len(row))
		}
		for i, c := range row[:len(row)-1] {
			widths[i] = max(widths[i], utf8.RuneCountInString(c.text))
		}
	}
	lines := make([]string, len(rows))
	for n, row := range rows {
		var line strings.Builder
		for i, c := range row[:len(row)-1] {
			if c.right {
				fmt.Fprintf(&line, "%*s ", widths[i], c.text)
			} else {
				fmt.Fprintf(&line, "%-*s ", widths[i], c.text)
			}
		}
		lines[n] = line.String() + row[len(row)-1].text
	}
	return lines
}

// columns arranges names downwards, in as many columns as fit.
func columns(names []string, width int) []string {
	const gap = 2
	for count := min(len(names), width/(1+gap)); count > 1; count-- {
		height := (len(names) + count - 1) / count
		var widths []int
		used := 0
		for column := range slices.Chunk(names, height) {
			widest := 0
			for _, name := range column {
				widest = max(widest, utf8.RuneCountInString(name))
			}
			if widths, used = append(widths, widest+gap), used+widest+gap; used-gap >= width {
				break
			}
		}
		if used-gap >= width {
			continue
		}
		lines := make([]string, height)
		for i, name := range names {
			if i+height < len(names) {
				name = fmt.Sprintf("%-*s", widths[i/height], name)
			}
			lines[i%height] += name
		}
		return lines
	}
	return names
}
