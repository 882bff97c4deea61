package files

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/dfs/dfs/tools/term"
	"github.com/dfs/dfs/tools/tree"
)

// Truncate sets the sizes of files.
type Truncate struct {
	// Size may start with one of + - < > / %.
	Size     string
	NoCreate bool
}

// Run implements Command.
func (c *Truncate) Run(s *Shell, names []string) error {
	if c.Size == "" {
		return errors.New("missing -s SIZE")
	}
	resize, err := parseResize(c.Size)
	if err != nil {
		return fmt.Errorf("--size: %w", err)
	}
	flag := os.O_WRONLY | os.O_CREATE
	if c.NoCreate {
		flag = os.O_WRONLY
	}
	s.each(names, func(name string) error {
		f, err := s.client.OpenFile(s.ctx, name, flag, 0o666)
		if c.NoCreate && tree.Missing(err) {
			return nil
		} else if err != nil {
			return err
		}
		info, err := f.Stat()
		if err == nil {
			err = f.Truncate(resize(info.Size()))
		}
		return cmp.Or(err, f.Close())
	})
	return nil
}

func parseResize(text string) (func(size int64) int64, error) {
	text = strings.TrimSpace(text)
	number := text
	if strings.IndexAny(text, "+-<>/%") == 0 {
		number = text[1:]
	}
	n, err := term.ParseSize(number)
	switch {
	case err != nil:
		return nil, err
	case n == 0 && strings.IndexAny(text, "/%") == 0:
		return nil, errors.New("cannot round to a multiple of zero")
	}
	return func(size int64) int64 {
		switch text[0] {
		case '+':
			return size + min(n, math.MaxInt64-size)
		case '-':
			return max(size-n, 0)
		case '<':
			return min(size, n)
		case '>':
			return max(size, n)
		case '/':
			return size / n * n
		case '%':
			return int64(divideUp(uint64(size), uint64(n))) * n
		}
		return n
	}, nil
}
