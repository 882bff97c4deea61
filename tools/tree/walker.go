// Package tree has what the file commands share: paths as coreutils reads them,
// errors that name a path, and a parallel walk.
package tree

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"
)

const (
	// DefaultJobs is how many files to work on at once. Each mostly waits for the network.
	DefaultJobs = 32
	// maxDirs bounds the directories that are listed at once.
	maxDirs = 8
	// Page is how many entries to ask a directory for at once.
	Page = 1024
)

// Lister is an open directory.
type Lister interface {
	ReadDir(n int) ([]fs.DirEntry, error)
}

// Entries passes a directory's entries to visit, one after another, without holding them all.
func Entries(ctx context.Context, dir Lister, visit func(fs.DirEntry)) error {
	for {
		entries, err := dir.ReadDir(Page)
		for _, entry := range entries {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			visit(entry)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// Walker visits entries in parallel, with a bound that holds over a whole tree.
type Walker struct {
	work    chan func()
	dirs    chan struct{}
	workers sync.WaitGroup
}

// NewWalker starts the workers, which Close ends.
func NewWalker(jobs int) *Walker {
	w := &Walker{work: make(chan func(), jobs), dirs: make(chan struct{}, maxDirs)}
	for range jobs {
		w.workers.Go(func() {
			for work := range w.work {
				work()
			}
		})
	}
	return w
}

// Close ends the workers.
func (w *Walker) Close() {
	close(w.work)
	w.workers.Wait()
}

// Each visits a directory's entries, and returns once all visits have.
func (w *Walker) Each(ctx context.Context, dir Lister, visit func(fs.DirEntry)) error {
	var group sync.WaitGroup
	defer group.Wait()
	return Entries(ctx, dir, func(entry fs.DirEntry) { w.Go(&group, entry.IsDir(), func() { visit(entry) }) })
}

// Go runs visit as a part of group. Only the visit of a directory may call the Walker
// again: it never takes a worker, since all workers could then wait for each other.
func (w *Walker) Go(group *sync.WaitGroup, directory bool, visit func()) {
	if !directory {
		group.Add(1)
		w.work <- func() {
			defer group.Done()
			visit()
		}
		return
	}
	select {
	case w.dirs <- struct{}{}:
		group.Go(func() {
			defer func() { <-w.dirs }()
			visit()
		})
	default:
		visit()
	}
}
