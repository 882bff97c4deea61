package bench

import (
	"cmp"
	"context"
	"math/rand/v2"
	"os"
	"syscall"
)

const (
	createNew = os.O_WRONLY | os.O_CREATE | os.O_EXCL
	direct    = os.O_RDONLY | syscall.O_DIRECT
)

func (j *job) writeBig(ctx context.Context) (int64, error) {
	return j.big.size / mib, withFile(j.writer, j.path("big"), createNew, func(f File) error { return j.big.writeTo(ctx, f) })
}

func (j *job) writeSynced(ctx context.Context) (int64, error) {
	return j.synced.size / mib, withFile(j.writer, j.path("synced"), createNew, func(f File) error {
		if err := j.synced.writeTo(ctx, f); err != nil {
			return err
		}
		return f.Sync()
	})
}

func (j *job) evictBig() error { return j.reader.Evict(j.path("big")) }

func (j *job) readBig(ctx context.Context) (int64, error) {
	return j.big.size / mib, j.read(ctx, j.path("big"), os.O_RDONLY, j.big)
}

func (j *job) readRewritten(ctx context.Context) (int64, error) {
	return j.big.size / mib, j.read(ctx, j.path("big"), direct, j.big)
}

func (j *job) read(ctx context.Context, name string, flag int, want content) error {
	return withFile(j.reader, name, flag, func(f File) error { return want.readFrom(ctx, f, name, j.buffer) })
}

func randomReaders(readers int) func(*job, context.Context) (int64, error) {
	return func(j *job, ctx context.Context) (int64, error) {
		return together(readers, func(int) (int64, error) { return j.readRandomly(ctx) })
	}
}

func (j *job) readRandomly(ctx context.Context) (reads int64, err error) {
	name, buffer := j.path("synced"), alignedBuffer(page)
	err = withFile(j.reader, name, direct, func(f File) error {
		reads, err = j.repeat(ctx, func(int64) error {
			offset := rand.Int64N(j.synced.size/page) * page
			_, err := f.ReadAt(buffer, offset)
			return cmp.Or(err, j.synced.check(name, offset, buffer))
		})
		return err
	})
	return reads, err
}

// rewrite does a fixed amount, so that every filesystem has the same to read back.
func (j *job) rewrite(ctx context.Context) (int64, error) {
	pages := j.big.size / page
	writes, random := pages/16, rand.New(rand.NewPCG(j.big.seed, 0))
	j.big.rewritten = make(map[int64]bool, writes)
	return writes, withFile(j.writer, j.path("big"), os.O_WRONLY, func(f File) error {
		for range writes {
			offset := random.Int64N(pages) * page
			j.big.rewritten[offset] = true
			if _, err := f.WriteAt(j.big.replacement(offset), offset); err != nil || ctx.Err() != nil {
				return cmp.Or(err, ctx.Err())
			}
		}
		return f.Sync()
	})
}
