package bench

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"
)

// A second folder that shows old contents is asked again after stalePause.
const (
	stalePause = 200 * time.Microsecond
	staleLimit = 2 * time.Minute
)

// pageOf returns a different page for each number.
func pageOf(n int64) []byte { return content{seed: uint64(n)}.at(0, page) }

func (j *job) appendSynced(ctx context.Context) (appends int64, err error) {
	err = withFile(j.writer, j.path("log"), createNew|os.O_APPEND, func(f File) error {
		appends, err = j.repeat(ctx, func(n int64) error {
			_, err := f.Write(pageOf(n))
			return cmp.Or(err, f.Sync())
		})
		return err
	})
	return appends, err
}

func (j *job) commit(ctx context.Context) (commits int64, err error) {
	const rowsPerPage = 16
	err = withFile(j.writer, j.path("db"), createNew, func(db File) error {
		commits, err = j.repeat(ctx, func(n int64) error {
			return cmp.Or(j.writeJournal(n),
				writeAt(db, pageOf(n), 0), writeAt(db, pageOf(n), (1+n/rowsPerPage)*page), db.Sync(),
				j.writer.Remove(j.path("db-journal")))
		})
		return err
	})
	return commits, err
}

// writeJournal saves two pages, and once they and the name are on disk marks them valid.
func (j *job) writeJournal(n int64) error {
	const header = 512
	return withFile(j.writer, j.path("db-journal"), createNew, func(f File) error {
		return cmp.Or(
			writeAt(f, pageOf(n)[:header], 0), writeAt(f, pageOf(n-1), header), writeAt(f, pageOf(n-1), header+page), f.Sync(),
			withFile(j.writer, j.dir, os.O_RDONLY, File.Sync),
			writeAt(f, pageOf(n + 1)[:12], 0), f.Sync())
	})
}

func writeAt(f File, data []byte, offset int64) error {
	_, err := f.WriteAt(data, offset)
	return err
}

func (j *job) createEmpty(ctx context.Context) (int64, error) {
	if err := j.writer.Mkdir(j.path("flat")); err != nil {
		return 0, err
	}
	return j.repeat(ctx, func(n int64) error {
		return withFile(j.writer, fmt.Sprint(j.dir, "/flat/", n), createNew, func(File) error { return nil })
	})
}

func (j *job) handoff(ctx context.Context) (int64, error) {
	name := j.path("baton")
	return j.repeat(ctx, func(n int64) error {
		text := fmt.Append(nil, n)
		err := withFile(j.writer, name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, func(f File) error { return writeAt(f, text, 0) })
		if err != nil {
			return err
		}
		return j.await(ctx, name, text)
	})
}

// await returns once the reader sees these contents in a file.
func (j *job) await(ctx context.Context, name string, want []byte) error {
	for start := time.Now(); time.Since(start) < staleLimit && ctx.Err() == nil; time.Sleep(stalePause) {
		var got []byte
		err := withFile(j.reader, name, os.O_RDONLY, func(f File) (err error) {
			got, err = io.ReadAll(f)
			return err
		})
		if bytes.Equal(got, want) || err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return cmp.Or(ctx.Err(), fmt.Errorf("the second folder does not show the new contents of %s after %v", name, staleLimit))
}
