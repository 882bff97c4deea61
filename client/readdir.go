package client

import (
	"context"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/dfs/dfs/client/vfs"
)

// lister reads a directory page by page.
type lister struct {
	dir, after uint64
	page       []vfs.Entry
	end        bool
}

func (l *lister) fetch(ctx context.Context, c *Client) (err error) {
	if l.page, l.end, err = c.fs.ReadDir(ctx, c.caller, l.dir, l.after); err != nil {
		l.page, l.end = nil, false
	} else if len(l.page) > 0 {
		l.after = l.page[len(l.page)-1].Cookie
	}
	return err
}

type dirEntry struct {
	entry vfs.Entry
	dir   *File
}

func (e *dirEntry) Name() string      { return e.entry.Name }
func (e *dirEntry) IsDir() bool       { return e.Type().IsDir() }
func (e *dirEntry) Type() fs.FileMode { return fileTypes[e.entry.Type] }
func (e *dirEntry) String() string    { return fs.FormatDirEntry(e) }

func (e *dirEntry) Info() (fs.FileInfo, error) {
	return e.dir.client.info(e.dir.ctx, "lstat", e.dir.name+"/"+e.entry.Name, e.entry.Ino)
}

// ReadDir returns the next n entries in order of creation, or io.EOF if there are
// none. With n <= 0 it returns all that are left.
func (f *File) ReadDir(n int) (entries []fs.DirEntry, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed.Load() {
		return nil, f.fail("readdir", fs.ErrClosed)
	}
	for l := &f.list; (n <= 0 || len(entries) < n) && (len(l.page) > 0 || !l.end); {
		if len(l.page) > 0 {
			entries, l.page = append(entries, &dirEntry{l.page[0], f}), l.page[1:]
		} else if err := l.fetch(f.ctx, f.client); err != nil {
			return entries, f.fail("readdir", err)
		}
	}
	if n > 0 && len(entries) == 0 {
		return nil, io.EOF
	}
	return entries, nil
}

// ReadDir returns the entries of a directory, sorted by name.
func (c *Client) ReadDir(ctx context.Context, name string) ([]fs.DirEntry, error) {
	f, err := c.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	entries, err := f.ReadDir(0)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}
