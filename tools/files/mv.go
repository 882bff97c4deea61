package files

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/tree"
)

var (
	errMoveDots       = errors.New(`the root, "." and ".." are never moved`)
	errMoveIntoItself = errors.New("a directory cannot move into itself")
	errSameFile       = errors.New("they are the same file")
)

// Mv renames.
type Mv struct{ NoClobber, NoTargetDirectory, Verbose bool }

// Run implements Command.
func (c *Mv) Run(s *Shell, operands []string) error {
	sources, dest := operands[:len(operands)-1], operands[len(operands)-1]
	attr, err := s.stat(dest, true)
	notDir := tree.NotDir(err == nil && attr.IsDir(), err)
	if c.NoTargetDirectory {
		notDir = errors.New("is no directory with -T")
	}
	pairs, err := tree.Pairs(sources, dest, notDir)
	for _, pair := range pairs {
		from, err := s.stat(pair.From, false)
		if s.fail(pair.From, err) || s.ctx.Err() != nil {
			continue
		}
		if err := c.move(s, pair, from); err != nil {
			s.report(fmt.Errorf("cannot move %q to %q: %w", pair.From, pair.To, tree.Cause(err)))
		}
	}
	return err
}

func (c *Mv) move(s *Shell, pair tree.Pair, from *client.Attr) error {
	if _, base := tree.Split(pair.From); base == "." || base == ".." {
		return errMoveDots
	}
	rename := s.client.RenameNoReplace
	if !c.NoClobber {
		rename = s.client.Rename
		// A link must not replace the very file that it points to.
		if to, err := s.stat(pair.To, false); err == nil {
			if meant, err := s.stat(pair.From, true); to.Ino == from.Ino || err == nil && meant.Ino == to.Ino {
				return errSameFile
			}
		}
	}
	err := rename(s.ctx, pair.From, pair.To)
	switch {
	case err == nil:
		s.tell(c.Verbose, "%q -> %q", pair.From, pair.To)
	case c.NoClobber && errors.Is(err, syscall.EEXIST):
		return nil
	case errors.Is(err, syscall.EINVAL) && from.IsDir():
		return errMoveIntoItself
	}
	return err
}

// IntoDirectory is cp or mv with -t: the last operand must be a directory, even for one source.
type IntoDirectory struct{ Command }

// Run implements Command.
func (c IntoDirectory) Run(s *Shell, operands []string) error {
	dir := operands[len(operands)-1]
	attr, err := s.stat(dir, true)
	if err := tree.NotDir(err == nil && attr.IsDir(), err); err != nil {
		return tree.Error(dir, err)
	}
	return c.Command.Run(s, operands)
}
