package files

import (
	"errors"
	"io/fs"
	"syscall"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/tree"
)

// Mkdir makes directories.
type Mkdir struct {
	Parents, Verbose bool
	Mode             string
}

// Run implements Command.
func (c *Mkdir) Run(s *Shell, names []string) error {
	var mode modeChange
	if c.Mode != "" {
		var err error
		if mode, err = parseMode(c.Mode, Umask()); err != nil {
			return err
		}
	}
	s.each(names, func(name string) error { return c.make(s, name, mode) })
	return nil
}

func (c *Mkdir) make(s *Shell, name string, mode modeChange) error {
	const open = syscall.S_IFDIR | 0o777
	perm := client.FileMode(mode.apply(open))
	err := s.client.Mkdir(s.ctx, name, perm)
	if parent, _ := tree.Split(name); c.Parents && errors.Is(err, fs.ErrNotExist) && len(parent) < len(name) {
		if err = c.make(s, parent, nil); err == nil {
			err = s.client.Mkdir(s.ctx, name, perm)
		}
	}
	if err != nil {
		if attr, statErr := s.stat(name, true); c.Parents && statErr == nil && attr.IsDir() {
			return nil
		}
		return err
	}
	s.tell(c.Verbose, "created %q", name)
	if mode == nil {
		return nil
	}
	attr, err := s.stat(name, false)
	if err != nil {
		return err
	}
	return s.client.Chmod(s.ctx, name, client.FileMode(mode.apply(open|attr.Mode&syscall.S_ISGID)))
}
