package workload

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
)

// files writes new files of many sizes, reads those of other clients, and removes some.
type files struct{ ledger }

// The versions of a file.
const (
	partial = iota
	whole
	removed
)

func fileContent(number int) []byte {
	sizes := []int{100, 5000, 70_000}
	if number%61 == 0 {
		return content(number, 5<<20) // It gets a block of its own.
	}
	return content(number, 8+int(hash(number)%uint64(sizes[number/7%len(sizes)])))
}

func (*files) prepare(string, int) error { return nil }

func (j *files) step(w *worker) error {
	path, syncs := w.path(w.unique), w.syncs()
	err := j.change(w.unique, whole, syncs, func() error { return w.writeFile(path, syncs) })
	if err == nil && w.IntN(3) == 0 {
		err = j.change(w.unique, removed, false, func() error { return os.Remove(path) })
	}
	if err != nil {
		return err
	}
	other := 1 + w.IntN(w.unique)
	if j.get(other).closed != whole {
		return nil
	}
	return j.check(other, closed, func() (int, error) { return j.look(w.dir, other) })
}

// writeFile now and then clones, or takes its time so that faults meet buffered bytes.
func (w *worker) writeFile(path string, syncs bool) error {
	const parts = 8
	data := fileContent(w.unique)
	switch w.IntN(8) {
	case 0:
		return w.cloneFile(path, syncs, data)
	case 1:
		return withFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, syncs, func(f *os.File) error {
			for part := range slices.Chunk(data, 1+len(data)/parts) {
				if _, err := f.Write(part); err != nil {
					return err
				}
				w.pause()
			}
			return nil
		})
	}
	return create(path, syncs, data)
}

// cloneFile makes a file that shares the blocks of an open, removed one.
func (w *worker) cloneFile(path string, syncs bool, data []byte) error {
	return withFile(path+".source", os.O_RDWR|os.O_CREATE|os.O_EXCL, false, func(source *os.File) error {
		if err := os.Remove(source.Name()); err != nil {
			return err
		}
		if _, err := source.WriteAt(data, 0); err != nil {
			return err
		}
		return withFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, syncs, func(f *os.File) error {
			if _, err := io.CopyN(f, source, int64(len(data))); err != nil || !w.round.blackout.Load() {
				return err
			}
			return errors.New("the source may have lost bytes")
		})
	})
}

func (j *files) look(dir string, number int) (int, error) {
	data, err := os.ReadFile(join(dir, number))
	want := fileContent(number)
	switch {
	case errors.Is(err, fs.ErrNotExist) && j.get(number).tried == removed:
		return removed, nil
	case errors.Is(err, fs.ErrNotExist):
		return partial, nil
	case err != nil:
		return 0, err
	case bytes.Equal(data, want):
		return whole, nil
	}
	for i, b := range data {
		if i >= len(want) || b != 0 && b != want[i] {
			return 0, fmt.Errorf("byte %d is wrong", i)
		}
	}
	return partial, nil
}

func (j *files) verify(dir string, p promise) error {
	return j.checkAll(p, func(number int) (int, error) { return j.look(dir, number) })
}

// appendLog has all clients append to one file. Each record must be there once.
type appendLog struct{ ledger }

func (*appendLog) prepare(dir string, _ int) error { return create(join(dir, "log"), true, nil) }

func (j *appendLog) step(w *worker) error {
	syncs, before := w.syncs(), j.all()
	err := j.change(w.unique, 1, syncs, func() error {
		return write(w.path("log"), os.O_APPEND, syncs, content(w.unique, sectorSize))
	})
	if err == nil && syncs && !w.round.blackout.Load() {
		// An fsync covers the file's bytes, whoever wrote them.
		for number, old := range before {
			j.update(number, func(r *record) { r.synced = max(r.synced, old.closed) })
		}
	}
	return err
}

func (j *appendLog) verify(dir string, p promise) error {
	data, err := os.ReadFile(join(dir, "log"))
	if err != nil {
		return err
	}
	copies := map[int]int{}
	for sector := range slices.Chunk(data, sectorSize) {
		if p == synced && bytes.Equal(sector, make([]byte, sectorSize)) {
			continue
		}
		number, err := numberOf(sector, sectorSize)
		if err != nil {
			return err
		}
		copies[number]++
	}
	return j.checkAll(p, func(number int) (int, error) { return copies[number], nil })
}

// pages overwrites a synced file, in which each client has pages of its own.
type pages struct{ ledger }

const pagesPerClient = 8

func (j *pages) prepare(dir string, clients int) error {
	for page := range clients * pagesPerClient {
		j.update(page, func(*record) {})
	}
	return createPages(join(dir, "f"), clients*pagesPerClient)
}

func (j *pages) step(w *worker) error {
	path, page, syncs := w.path("f"), w.client*pagesPerClient+w.IntN(pagesPerClient), w.syncs()
	if err := j.change(page, w.unique, syncs, func() error { return putPage(path, syncs, page, w.unique) }); err != nil {
		return err
	}
	other := w.IntN(len(j.all()))
	return j.check(other, closed, func() (int, error) { return getPage(path, other) })
}

func (j *pages) verify(dir string, p promise) error {
	return j.checkAll(p, func(page int) (int, error) { return getPage(join(dir, "f"), page) })
}

// replace has each client rename new, unsynced versions over a file. One is always there, whole.
type replace struct{ ledger }

const replacedSize = 10_000

func (j *replace) prepare(dir string, clients int) (err error) {
	for client := range clients {
		j.update(client, func(*record) {})
		err = errors.Join(err, create(join(dir, client), true, content(0, replacedSize)))
	}
	return err
}

func (j *replace) step(w *worker) error {
	fresh, syncs := w.path(fmt.Sprint("new", w.unique)), w.syncs()
	if err := create(fresh, false, content(w.unique, replacedSize)); err != nil {
		return err
	}
	w.pause()
	err := j.change(w.client, w.unique, syncs, func() error {
		if err := os.Rename(fresh, w.path(w.client)); err != nil || !syncs {
			return err
		}
		return syncPath(w.dir)
	})
	if err != nil {
		return err
	}
	other := w.IntN(len(j.all()))
	return j.check(other, closed, func() (int, error) { return j.look(w.dir, other) })
}

func (*replace) look(dir string, client int) (int, error) {
	data, err := os.ReadFile(join(dir, client))
	if err != nil {
		return 0, err
	}
	return numberOf(data, replacedSize)
}

func (j *replace) verify(dir string, p promise) error {
	return j.checkAll(p, func(client int) (int, error) { return j.look(dir, client) })
}
