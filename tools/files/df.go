package files

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/term"
	"github.com/dfs/dfs/tools/tree"
)

// Df shows the room for files.
type Df struct{ Human, JSON bool }

// dfReport is the output of --json. Scripts depend on its names.
type dfReport struct {
	term.Path
	// Limit is "cluster" or "quota".
	Limit string `json:"limit"`
	Total uint64 `json:"total_bytes"`
	Used  uint64 `json:"used_bytes"`
	Free  uint64 `json:"free_bytes"`
}

// Run implements Command.
func (c *Df) Run(s *Shell, names []string) error {
	if len(names) == 0 {
		names = []string{"/"}
	}
	json, end := s.list(c.JSON)
	defer end()
	rows := [][]cell{{{"Limit", false}, {"1K-blocks", true}, {"Used", true}, {"Available", true}, {"Use%", true}, {"Path", false}}}
	if c.Human {
		rows[0][1].text, rows[0][3].text = "Size", "Avail"
	}
	s.each(names, func(name string) error {
		r, err := s.room(name)
		size := func(bytes uint64) cell { return cell{amount(bytes, 1024, c.Human), true} }
		switch {
		case err != nil:
		case c.JSON:
			json.add(r)
		default:
			percent := decimal(divideUp(r.Used*100, max(r.Used+r.Free, 1))) + "%"
			rows = append(rows, []cell{{r.Limit, false}, size(r.Total), size(r.Used), size(r.Free), {percent, true}, {s.shown(name), false}})
		}
		return err
	})
	if len(rows) > 1 {
		fmt.Fprintln(s.out, strings.Join(align(rows), "\n"))
	}
	return nil
}

// room is that of the tightest quota above a path, or else the cluster's.
func (s *Shell) room(name string) (dfReport, error) {
	attr, err := s.stat(name, true)
	if err != nil {
		return dfReport{}, err
	}
	space, err := s.client.Space(s.ctx)
	if err != nil {
		return dfReport{}, err
	}
	r := dfReport{term.NewPath(name), "cluster", space.Total, space.Total - min(space.Free, space.Total), space.Free}
	if !attr.IsDir() {
		name, _ = tree.Split(name)
	}
	least := uint64(client.NoLimit)
	for dir := range tree.Above(s.ctx, s.client, name) {
		quota, ok, err := s.client.Quota(s.ctx, dir)
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			return r, err
		}
		if left := quota.MaxBytes - min(quota.Bytes, quota.MaxBytes); ok && quota.MaxBytes != client.NoLimit && left < least {
			least, r.Limit, r.Total, r.Used, r.Free = left, "quota", quota.MaxBytes, quota.Bytes, min(left, space.Free)
		}
	}
	return r, nil
}
