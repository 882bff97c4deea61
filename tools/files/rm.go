package files

import (
	"cmp"
	"errors"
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
