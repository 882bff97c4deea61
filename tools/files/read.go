package files

import (
	"cmp"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"strconv"
	"strings"
	"syscall"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/term"
	"github.com/dfs/dfs/tools/transfer"
)

// pour copies a file, or standard input.
func (s *Shell) pour(to io.Writer, name string) error {
	pour := func(from io.Reader) error {
		_, err := transfer.Stream(to, from)
		return err
	}
	if name == transfer.Standard {
		return pour(s.In)
	}
	return s.withFile(name, func(f *client.File) error { return pour(f) })
}

// Cat prints files.
type Cat struct{}

// Run implements Command.
func (*Cat) Run(s *Shell, names []string) error {
	s.each(names, func(name string) error { return s.pour(output{s}, name) })
	return nil
}

// Checksum prints digests of files' bytes, in the form of sha256sum.
type Checksum struct {
	Algorithm string
	JSON      bool
}

// checksumReport is the output of --json. Scripts depend on its names.
type checksumReport struct {
	term.Path
	Algorithm string `json:"algorithm"`
	Checksum  string `json:"checksum"`
}

// Run implements Command.
func (c *Checksum) Run(s *Shell, names []string) error {
	algorithm := strings.ReplaceAll(strings.ToLower(c.Algorithm), "-", "")
	newHash := map[string]func() hash.Hash{
		"sha256": sha256.New, "sha512": sha512.New, "sha1": sha1.New, "md5": md5.New,
		"crc32c": func() hash.Hash { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) },
	}[algorithm]
	if newHash == nil {
		return fmt.Errorf("--algorithm: want sha256, sha512, sha1, md5 or crc32c, not %q", c.Algorithm)
	}
	json, end := s.list(c.JSON)
	defer end()
	s.each(names, func(name string) error {
		h := newHash()
		if err := s.pour(h, name); err != nil {
			return err
		}
		sum := hex.EncodeToString(h.Sum(nil))
		if c.JSON {
			json.add(checksumReport{term.NewPath(name), algorithm, sum})
			return nil
		}
		escaped := strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`).Replace(name)
		if s.terminal {
			escaped = term.Escape(name)
		}
		if escaped != name {
			sum = `\` + sum
		}
		fmt.Fprintf(s.out, "%s  %s\n", sum, escaped)
		s.flush()
		return nil
	})
	return nil
}

// Locate shows where files are stored.
type Locate struct{ JSON bool }

// locateReport is the output of --json. Scripts depend on its names.
type locateReport struct {
	term.Path
	Ranges []rangeReport `json:"ranges"`
}

type rangeReport struct {
	Offset  int64    `json:"offset"`
	Length  int64    `json:"length"`
	Block   string   `json:"block"`
	Chunkds []string `json:"chunkds"`
}

// Run implements Command.
func (c *Locate) Run(s *Shell, names []string) error {
	json, end := s.list(c.JSON)
	defer end()
	s.each(names, func(name string) error {
		ranges, err := s.locate(name)
		switch {
		case err != nil:
			return err
		case c.JSON:
			json.add(locateReport{term.NewPath(name), ranges})
			return nil
		case len(names) > 1:
			fmt.Fprintf(s.out, "%s:\n", s.shown(name))
		}
		table := term.NewTable(s.out, "OFFSET", "LENGTH", "BLOCK", "CHUNKDS")
		for _, r := range ranges {
			table.Row(strconv.FormatInt(r.Offset, 10), strconv.FormatInt(r.Length, 10), r.Block, cmp.Or(strings.Join(r.Chunkds, " "), "none"))
		}
		return table.Flush()
	})
	return nil
}

func (s *Shell) locate(name string) (ranges []rangeReport, err error) {
	if attr, err := s.stat(name, true); err == nil && attr.IsDir() {
		return nil, syscall.EISDIR
	}
	ranges = []rangeReport{}
	err = s.withFile(name, func(f *client.File) error {
		locations, err := f.BlockLocations()
		for _, l := range locations {
			ranges = append(ranges, rangeReport{l.Offset, l.Length, strconv.FormatUint(l.Block, 10), append([]string{}, l.Addresses...)})
		}
		return err
	})
	return ranges, err
}
