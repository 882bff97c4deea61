package files

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/tools/tree"
)

var (
	errRemoveDirectory = errors.New("is a directory; -r removes it with all that it holds")
	errRemoveDots      = errors.New(`the root, "." and ".." are never removed`)
	errMoveDots        = errors.New(`the root, "." and ".." are never moved`)
	errMoveIntoItself  = errors.New("a directory cannot move into itself")
	errSameFile        = errors.New("they are the same file")
)

// Rm removes names.
type Rm struct{ Recursive, Force, Dir, Verbose bool }

type removal struct {
	*Shell
	Rm
	walker *tree.Walker
}

// Run implements Command.
func (c *Rm) Run(s *Shell, names []string) error {
	if len(names) == 0 && !c.Force {
		return errors.New("missing PATH; see `dfs rm --help`")
	}
	r := removal{s, *c, tree.NewWalker(tree.DefaultJobs)}
	defer r.walker.Close()
	var files sync.WaitGroup
	defer files.Wait()
	s.each(names, func(name string) error {
		attr, err := s.stat(name, false)
		switch _, base := tree.Split(name); {
		case c.Force && (tree.Missing(err) || errors.Is(err, syscall.ENOTDIR)):
		case err != nil:
			return err
		case !attr.IsDir():
			r.walker.Go(&files, false, func() { r.remove(operand{s}, name, name, false) })
		case base == "." || base == "..":
			return errRemoveDots
		case !c.Recursive && !c.Dir:
			return errRemoveDirectory
		default:
			// "link/" names the link's target for a stat, and must not empty it.
			if attr, err = s.stat(strings.TrimRight(name, "/"), false); err == nil && !attr.IsDir() {
				return syscall.ENOTDIR
			}
			files.Wait()
			r.remove(operand{s}, name, name, true)
		}
		return nil
	})
	return nil
}

// parent is where names are looked up. Below an operand it is an open directory and no path,
// which would lead into another tree once somebody renames a part of it.
type parent interface {
	OpenEntry(name string, flag int) (*client.File, error)
	RemoveEntry(name string) error
}

// operand is the parent of whole paths.
type operand struct{ s *Shell }

func (o operand) OpenEntry(name string, flag int) (*client.File, error) {
	return o.s.client.OpenFile(o.s.ctx, name, flag, 0)
}

func (o operand) RemoveEntry(name string) error { return o.s.client.Remove(o.s.ctx, name) }

// remove reports whether the name is gone. A directory that cannot be emptied adds no error of its own.
func (r removal) remove(in parent, name, path string, isDir bool) bool {
	var kept bool
	var listErr error
	if isDir && r.Recursive {
		kept, listErr = r.empty(in, name, path)
	}
	if kept || r.ctx.Err() != nil {
		return false
	}
	err := in.RemoveEntry(name)
	if err == nil {
		r.tell(r.Verbose, "removed %q", path)
	}
	return err == nil || tree.Missing(err) || !r.fail(path, cmp.Or(listErr, err))
}

// empty reports whether it had to keep an entry.
func (r removal) empty(in parent, name, path string) (bool, error) {
	dir, err := in.OpenEntry(name, syscall.O_DIRECTORY|syscall.O_NOFOLLOW)
	if err != nil {
		return false, err
	}
	defer dir.Close()
	var kept atomic.Bool
	err = r.walker.Each(r.ctx, dir, func(entry fs.DirEntry) {
		if !r.remove(dir, entry.Name(), tree.Join(path, entry.Name()), entry.IsDir()) {
			kept.Store(true)
		}
	})
	return kept.Load(), err
}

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
