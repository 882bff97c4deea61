package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

// Join does not clean the path: "link/.." is not the directory that holds the link.
func Join(dir, name string) string { return strings.TrimRight(dir, "/") + "/" + name }

// Split returns the directory and the last name of a path, without cleaning it.
func Split(name string) (dir, base string) {
	dir, base = path.Split(strings.TrimRight(name, "/"))
	switch {
	case base == "" && name != "":
		return "/", "."
	case dir == "":
		return ".", base
	}
	return dir, base
}

// Error names the path that an operation failed on.
func Error(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%q: %w", name, Cause(err))
}

// Cause strips an error of the call and the paths that package os puts before it.
func Cause(err error) error {
	switch failed := err.(type) { //nolint:errorlint // whoever wrapped it added words that must stay
	case *fs.PathError:
		return failed.Err
	case *os.LinkError:
		return failed.Err
	}
	return err
}

// Pair is a source, and the name that its copy gets or that it is moved to.
type Pair struct{ From, To string }

// Pairs decides where cp and mv put their sources: into dest if that is a directory,
// and else at dest. notDir is the reason why it is not one.
func Pairs(sources []string, dest string, notDir error) ([]Pair, error) {
	if notDir != nil {
		if len(sources) > 1 {
			return nil, fmt.Errorf("%w; several sources need a directory to go to", Error(dest, notDir))
		}
		return []Pair{{sources[0], dest}}, nil
	}
	var pairs []Pair
	taken := map[string]string{}
	for _, from := range sources {
		_, base := Split(from)
		if base == ".." {
			base = "."
		}
		switch other, clash := taken[base]; {
		case clash && other == from:
			continue
		case clash && base != ".":
			return nil, fmt.Errorf("%q and %q would both become %q", other, from, Join(dest, base))
		}
		taken[base] = from
		pairs = append(pairs, Pair{from, Join(dest, base)})
	}
	return pairs, nil
}

// NotDir is the argument of Pairs, given the outcome of a stat of dest.
func NotDir(isDir bool, err error) error {
	if err == nil && !isDir {
		return syscall.ENOTDIR
	}
	return err
}

// Missing reports whether a name does not exist, or no longer does.
func Missing(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESTALE) }
