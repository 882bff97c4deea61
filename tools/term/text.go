// Package term writes for people at a terminal and for their scripts, and reads
// sizes and durations as people write them.
package term

import (
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"golang.org/x/sys/unix"
)

// Clean writes control characters, invisible ones and bytes that are not UTF-8 as
// Go's escapes, so that text from users can neither command a terminal nor fake a line.
func Clean(text string) string {
	if isPlain(text) {
		return text
	}
	var clean strings.Builder
	for len(text) > 0 {
		_, size := utf8.DecodeRuneInString(text)
		if char := text[:size]; isPlain(char) {
			clean.WriteString(char)
		} else {
			quoted := strconv.QuoteToGraphic(char)
			clean.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return clean.String()
}

// Escape is Clean for names. It also doubles backslashes, so no two names look alike.
func Escape(name string) string { return Clean(strings.ReplaceAll(name, `\`, `\\`)) }

func isPlain(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsGraphic(r) })
}

// Width returns the columns of a terminal, and false for any other writer.
func Width(out io.Writer) (columns int, isTerminal bool) {
	file, ok := out.(*os.File)
	if !ok {
		return 0, false
	}
	size, err := unix.IoctlGetWinsize(int(file.Fd()), unix.TIOCGWINSZ)
	switch {
	case err != nil:
		return 0, false
	case size.Col == 0: // as on a serial line
		return 80, true
	}
	return int(size.Col), true
}

// IsTerminal reports whether out is a terminal.
func IsTerminal(out io.Writer) bool {
	_, is := Width(out)
	return is
}

// Table aligns columns, and cleans every cell.
type Table struct{ writer *tabwriter.Writer }

// NewTable starts a table. The header is optional.
func NewTable(out io.Writer, header ...string) Table {
	t := Table{tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)}
	if len(header) > 0 {
		t.Row(header...)
	}
	return t
}

// Row adds a line.
func (t Table) Row(cells ...string) {
	clean := make([]string, len(cells))
	for i, cell := range cells {
		clean[i] = Clean(cell)
	}
	_, _ = io.WriteString(t.writer, strings.Join(clean, "\t")+"\n") // Flush does the writing.
}

// Flush prints the table.
func (t Table) Flush() error { return t.writer.Flush() }
