package transfer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/dfs/dfs/client"
	"github.com/dfs/dfs/internal/buffer"
	"github.com/dfs/dfs/tools/progress"
	"github.com/dfs/dfs/tools/tree"
)

const (
	chunkSize = 1 << 20
	// From largeFile on, a file is read in lanes and gets a receipt.
	largeFile = 8 << 20
	// readLanes is how many chunks of one file are on their way from the cluster.
	readLanes = 8
	// maxLargeFiles bounds the large files at work, each of which can fill the network alone.
	maxLargeFiles = 4
)

var (
	errDiffers = errors.New("the files differ")
	errShrank  = errors.New("the file got shorter while it was copied")
)

// sourceError marks a failure of the side that is read.
type sourceError struct{ error }

func (e sourceError) Unwrap() error { return e.error }

func ofSource(err error) error {
	if err == nil {
		return nil
	}
	return sourceError{tree.Cause(err)}
}

// meter feeds one file's share of the bar, which counts holes and skipped bytes too.
type meter struct {
	bar  *progress.Bar
	done atomic.Int64
}

func (m *meter) add(bytes int64) {
	m.done.Add(bytes)
	m.bar.Add(bytes)
}

func (m *meter) set(bytes int64) { m.add(bytes - m.done.Load()) }

// Stream copies until the reader ends.
func Stream(to io.Writer, from io.Reader) (written int64, err error) {
	buf := buffer.Get(chunkSize)
	defer buffer.Put(buf)
	return io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buf)
}

// reading is a source that is read in order, until ctx ends.
type reading struct {
	ctx   context.Context
	from  io.Reader
	meter *meter
}

func (r reading) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	r.meter.add(int64(n))
	if r.ctx.Err() != nil {
		return 0, r.ctx.Err()
	} else if err == io.EOF {
		return n, err
	}
	return n, ofSource(err)
}

// dataRanges returns the parts of a file that are not holes, up to the size in i.
func dataRanges(f file, i *info) ([]client.Range, error) {
	size := int64(i.Size)
	if i.Allocated >= i.Size {
		return []client.Range{{Length: size}}, nil
	}
	list, err := f.DataRanges()
	list = slices.DeleteFunc(list, func(r client.Range) bool { return r.Offset >= size })
	if last := len(list) - 1; last >= 0 {
		list[last].Length = min(list[last].Length, size-list[last].Offset)
	}
	return list, err
}

// eachChunk works through the ranges in order, with several chunks at once if they are large.
func eachChunk(ctx context.Context, ranges []client.Range, lanes int, work func(buf []byte, offset int64) error) error {
	run := func(chunk client.Range) error {
		buf := buffer.Get(int(chunk.Length))
		defer buffer.Put(buf)
		return work(buf, chunk.Offset)
	}
	chunks := func(yield func(client.Range) bool) {
		for _, r := range ranges {
			for at := int64(0); at < r.Length; at += chunkSize {
				if !yield(client.Range{Offset: r.Offset + at, Length: min(chunkSize, r.Length-at)}) {
					return
				}
			}
		}
	}
	if lanes == 1 {
		for chunk := range chunks {
			if err := run(chunk); err != nil || ctx.Err() != nil {
				return cmp.Or(err, ctx.Err())
			}
		}
		return nil
	}
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(lanes)
	for chunk := range chunks {
		if working.Err() != nil {
			break
		}
		group.Go(func() error { return run(chunk) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

func lanesFor(i *info) int {
	if i.Size >= largeFile {
		return readLanes
	}
	return 1
}

// generated reports whether a file is made up as it is read: a pipe, a device, or one
// like those in /proc and /sys, whose sizes mean nothing.
func generated(f file, i *info) bool {
	if !i.isRegular() {
		return true
	}
	if i.Allocated > 0 || i.Size > uint64(os.Getpagesize()) {
		return false
	}
	n, _ := f.ReadAt(make([]byte, i.Size+1), 0)
	return uint64(n) != i.Size
}

// copyBytes fills an empty file, and leaves holes where the source has them.
func copyBytes(ctx context.Context, to staged, from file, i *info, m *meter) error {
	if generated(from, i) {
		_, err := Stream(to, reading{ctx, from, m})
		return err
	}
	lanes := lanesFor(i)
	if remoteTo, ok := to.(remoteFile); ok {
		if remoteFrom, ok := from.(remoteFile); ok {
			_, err := remoteTo.CloneFrom(remoteFrom.File)
			return err
		}
		lanes = 1 // Writes are sent in the background, and get whole blocks only if they come in order.
	}
	ranges, err := dataRanges(from, i)
	if err != nil {
		return ofSource(err)
	}
	var writing sync.Mutex // The kernel has a lock on the file too, but spins on it.
	err = eachChunk(ctx, ranges, lanes, func(buf []byte, offset int64) error {
		if n, err := from.ReadAt(buf, offset); n < len(buf) && err == io.EOF {
			return ofSource(errShrank)
		} else if n < len(buf) {
			return ofSource(err)
		}
		writing.Lock()
		defer writing.Unlock()
		_, err := to.WriteAt(buf, offset)
		m.add(int64(len(buf)))
		return err
	})
	if last := len(ranges) - 1; err == nil && (last < 0 || ranges[last].Offset+ranges[last].Length < int64(i.Size)) {
		return to.Truncate(int64(i.Size))
	}
	return err
}

// sameBytes compares two files of one size, wherever either has data.
func sameBytes(ctx context.Context, a, b file, aInfo, bInfo *info, m *meter) bool {
	ranges, aErr := dataRanges(a, aInfo)
	other, bErr := dataRanges(b, bInfo)
	if aErr != nil || bErr != nil {
		return false
	}
	err := eachChunk(ctx, union(ranges, other), lanesFor(aInfo), func(buf []byte, offset int64) error {
		otherBuf := buffer.Get(len(buf))
		defer buffer.Put(otherBuf)
		n, _ := a.ReadAt(buf, offset)
		otherN, _ := b.ReadAt(otherBuf, offset)
		if n < len(buf) || otherN < len(buf) || !bytes.Equal(buf, otherBuf) {
			return errDiffers
		}
		m.add(int64(n))
		return nil
	})
	return err == nil
}

func union(a, b []client.Range) (merged []client.Range) {
	all := slices.Concat(a, b)
	slices.SortFunc(all, func(x, y client.Range) int { return cmp.Compare(x.Offset, y.Offset) })
	for _, r := range all {
		if last := len(merged) - 1; last >= 0 && r.Offset <= merged[last].Offset+merged[last].Length {
			merged[last].Length = max(merged[last].Length, r.Offset+r.Length-merged[last].Offset)
		} else {
			merged = append(merged, r)
		}
	}
	return merged
}
