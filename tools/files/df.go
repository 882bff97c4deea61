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
type Df struct{ Human, Inodes, JSON bool }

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
	if c.Inodes && c.JSON {
		return errors.New("-i and --json exclude each other; `dfs quota get --json` counts files")
	}
	if len(names) == 0 {
		names = []string{"/"}
	}
	json, end := s.list(c.JSON)
	defer end()
	unit, titles := uint64(1024), []string{"1K-blocks", "Used", "Available", "Use%"}
	if c.Inodes {
		unit, titles = 1, []string{"Inodes", "IUsed", "IFree", "IUse%"}
	} else if c.Human {
		titles[0], titles[2] = "Size", "Avail"
	}
	rows := [][]cell{{{"Limit", false}, {titles[0], true}, {titles[1], true}, {titles[2], true}, {titles[3], true}, {"Path", false}}}
	s.each(names, func(name string) error {
		r, err := c.room(s, name)
		size := func(n uint64) cell { return cell{amount(n, unit, c.Human), true} }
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
func (c *Df) room(s *Shell, name string) (dfReport, error) {
	attr, err := s.stat(name, true)
	if err != nil {
		return dfReport{}, err
	}
	space, err := s.client.Space(s.ctx)
	if err != nil {
		return dfReport{}, err
	}
	r := dfReport{term.NewPath(name), "cluster", space.Total, space.Total - min(space.Free, space.Total), space.Free}
	free := space.Free
	if c.Inodes {
		r.Total, r.Used, r.Free, free = 0, 0, 0, client.NoLimit
	}
	if !attr.IsDir() {
		name, _ = tree.Split(name)
	}
	least := uint64(client.NoLimit)
	for dir := range tree.Above(s.ctx, s.client, name) {
		quota, ok, err := s.client.Quota(s.ctx, dir)
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			return r, err
		}
		limit, used := quota.MaxBytes, quota.Bytes
		if c.Inodes {
			limit, used = quota.MaxFiles, quota.Files
		}
		if left := limit - min(used, limit); ok && limit != client.NoLimit && left < least {
			least, r.Limit, r.Total, r.Used, r.Free = left, "quota", limit, used, min(left, free)
		}
	}
	return r, nil
}
