package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/term"
	"github.com/dfs/dfs/tools/transfer"
	"github.com/dfs/dfs/tools/tree"
)

const tailChunk = 64 << 10

// Tail prints the ends of files.
type Tail struct {
	// Lines and Bytes are counts from the end, or with a "+" from the start. Bytes wins.
	Lines, Bytes string
	// FollowName also follows a name to a file that replaces it, or that appears later.
	Follow, FollowName bool
	Quiet, Verbose     bool
	Interval           time.Duration
}

// tailed is a name and its file, which is nil while the name is missing.
type tailed struct {
	name   string
	file   *client.File
	ino    uint64
	offset int64
}

type tailing struct {
	*Shell
	headed bool
	// last is the file whose bytes were printed last.
	last *tailed
}

// Run implements Command.
func (c *Tail) Run(s *Shell, names []string) error {
	start, err := c.start()
	if err != nil {
		return err
	}
	t := &tailing{Shell: s, headed: (len(names) > 1 || c.Verbose) && !c.Quiet}
	var followed []*tailed
	s.each(names, func(name string) error {
		f := &tailed{name: name}
		size, err := t.open(f)
		if err == nil {
			t.heading(f)
			if f.offset, err = start(f.file, size); err == nil {
				err = t.printNew(f)
			}
		}
		if c.Follow && err == nil || c.FollowName {
			followed = append(followed, f)
		} else {
			f.close()
		}
		return err
	})
	for len(followed) > 0 {
		s.flush()
		select {
		case <-s.ctx.Done():
			return nil
		case <-time.After(max(c.Interval, time.Millisecond)):
		}
		followed = slices.DeleteFunc(followed, func(f *tailed) bool { return s.fail(f.name, t.follow(f, c.FollowName)) })
	}
	return nil
}

// start returns the function that finds where to begin printing.
func (c *Tail) start() (func(f io.ReaderAt, size int64) (int64, error), error) {
	flag, text := "--lines", c.Lines
	if c.Bytes != "" {
		flag, text = "--bytes", c.Bytes
	}
	number, fromStart := strings.CutPrefix(strings.TrimSpace(text), "+")
	count, err := term.ParseSize(strings.TrimPrefix(number, "-"))
	if err != nil {
		return nil, fmt.Errorf("%s: want a count such as 20, 4K or +2, not %q", flag, text)
	}
	return func(f io.ReaderAt, size int64) (int64, error) {
		switch {
		case c.Bytes != "" && fromStart:
			return min(max(count-1, 0), size), nil
		case c.Bytes != "":
			return max(size-count, 0), nil
		case fromStart:
			return afterLines(f, count-1)
		}
		return lastLines(f, size, count)
	}, nil
}

// afterLines returns the offset that follows so many lines.
func afterLines(f io.ReaderAt, lines int64) (offset int64, err error) {
	for buf := make([]byte, tailChunk); lines > 0 && err == nil; {
		var n int
		n, err = f.ReadAt(buf, offset)
		for line := range bytes.Lines(buf[:n]) {
			if offset += int64(len(line)); line[len(line)-1] == '\n' {
				lines--
			}
			if lines == 0 {
				break
			}
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return offset, err
}

// lastLines returns the offset of the last lines. The final one need not end in a newline.
func lastLines(f io.ReaderAt, size, lines int64) (int64, error) {
	if lines == 0 {
		return size, nil
	}
	buf := make([]byte, tailChunk)
	for end := size - 1; end > 0; end -= tailChunk {
		start := max(end-tailChunk, 0)
		n, err := f.ReadAt(buf[:end-start], start)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		for at := bytes.LastIndexByte(buf[:n], '\n'); at >= 0; at = bytes.LastIndexByte(buf[:at], '\n') {
			if lines--; lines == 0 {
				return start + int64(at) + 1, nil
			}
		}
	}
	return 0, nil
}

func (f *tailed) close() {
	if f.file != nil {
		f.file.Close()
	}
}

func (t *tailing) open(f *tailed) (size int64, err error) {
	file, err := t.client.Open(t.ctx, f.name)
	if err != nil {
		return 0, err
	}
	attr, err := attrOf(file.Stat())
	if err == nil && attr.IsDir() {
		err = syscall.EISDIR
	}
	if err != nil {
		file.Close()
		return 0, err
	}
	f.close()
	f.file, f.ino, f.offset = file, attr.Ino, 0
	return int64(attr.Size), nil
}

func (t *tailing) heading(f *tailed) {
	if t.headed && t.last != f {
		if t.last != nil {
			fmt.Fprintln(t.out)
		}
		fmt.Fprintf(t.out, "==> %s <==\n", t.shown(f.name))
	}
	t.last = f
}

func (t *tailing) printNew(f *tailed) error {
	attr, err := attrOf(f.file.Stat())
	if err != nil {
		return err
	}
	size := int64(attr.Size)
	if size < f.offset {
		t.note(f, "was truncated")
		f.offset = 0
	}
	if size > f.offset {
		t.heading(f)
		var n int64
		n, err = transfer.Stream(t.out, io.NewSectionReader(f.file, f.offset, size-f.offset))
		f.offset += n
	}
	return err
}

func (t *tailing) note(f *tailed, what string) {
	t.flush()
	fmt.Fprintf(t.Err, "dfs: %q %s\n", f.name, what)
}

// follow looks at the name first, so that the old file's last bytes are not missed.
func (t *tailing) follow(f *tailed, byName bool) error {
	replaced := false
	if byName {
		attr, err := t.stat(f.name, true)
		replaced = err == nil && attr.Ino != f.ino
	}
	if f.file != nil {
		if err := t.printNew(f); err != nil {
			return err
		}
	}
	if !replaced {
		return nil
	}
	if _, err := t.open(f); tree.Missing(err) {
		return nil
	} else if err != nil {
		return err
	}
	t.note(f, "is a new file")
	return t.printNew(f)
}
