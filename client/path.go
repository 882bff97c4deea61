package client

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"

	"github.com/dfs/dfs/client/vfs"
)

const (
	maxSymlinks = 40
	maxPath     = 4095
)

// place is where a path leads.
type place struct {
	// dir and name are the last step. The name is "." or ".." if the path ends so,
	// and "." for the root.
	dir  uint64
	name string
	// attr has an inode of zero if the name is missing, or was not looked up. It may
	// lack the changes that another client has buffered.
	attr vfs.Attr
	// slash says that the path can only be a directory's.
	slash bool
}

func (p place) dots() bool { return p.name == "." || p.name == ".." }

// lastStep is how far to take the last name of a path.
type lastStep int

const (
	toParent lastStep = iota
	toName
	toTarget // also follows a symbolic link
)

func namesOf(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

// walk resolves a path. Only its last name may be missing.
func (c *Client) walk(ctx context.Context, path string, last lastStep) (p place, err error) {
	switch {
	case path == "":
		return p, syscall.ENOENT
	case len(path) > maxPath:
		return p, syscall.ENAMETOOLONG
	}
	p.slash = strings.HasSuffix(path, "/")
	trail := append(make([]uint64, 0, 16), c.fs.Root())
	for names, links := namesOf(path), 0; ; {
		if p.name = "."; len(names) > 0 {
			p.name, names = names[0], names[1:]
		}
		if p.name == ".." && len(trail) > 1 {
			trail = trail[:len(trail)-1]
		}
		p.dir = trail[len(trail)-1]
		final := len(names) == 0
		switch {
		case p.dots() && !final:
			continue
		case p.dots():
			p.attr, err = c.fs.PeekAttr(ctx, p.dir)
			return p, err
		case final && last == toParent && !p.slash:
			p.attr = vfs.Attr{}
			return p, nil
		}
		p.attr, err = c.fs.Lookup(ctx, c.caller, p.dir, p.name)
		switch {
		case final && errors.Is(err, syscall.ENOENT):
			return p, nil
		case err != nil:
			return p, err
		case p.attr.Type() == syscall.S_IFLNK && (!final || last == toTarget || last == toName && p.slash):
			if links++; links > maxSymlinks {
				return p, syscall.ELOOP
			}
			target := string(p.attr.Target)
			if strings.HasPrefix(target, "/") {
				trail = trail[:1]
			}
			p.slash = p.slash || final && strings.HasSuffix(target, "/")
			names = slices.Concat(namesOf(target), names)
		case !p.attr.IsDir() && (!final || p.slash):
			return p, syscall.ENOTDIR
		case final:
			return p, nil
		default:
			trail = append(trail, p.attr.Ino)
		}
	}
}

// find resolves a path that must exist.
func (c *Client) find(ctx context.Context, path string, last lastStep) (vfs.Attr, error) {
	p, err := c.walk(ctx, path, last)
	if err == nil && p.attr.Ino == 0 {
		err = syscall.ENOENT
	}
	return p.attr, err
}
