package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"unsafe"
)

const (
	page = 4 << 10
	mib  = 1 << 20
	// windows is how many different runs of one MiB the noise holds.
	windows = 4 * mib
)

var noise = sync.OnceValue(func() []byte {
	data := make([]byte, windows+mib)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // It never fails.
	return data
})

// content describes the bytes of a file. Each MiB is a window on the same noise,
// so making them costs nothing, and checking them costs one comparison.
type content struct {
	seed uint64
	size int64
	// rewritten holds the offsets of the pages that have been overwritten.
	rewritten map[int64]bool
}

// at returns bytes as first written. The range must lie within one MiB.
func (c content) at(offset, length int64) []byte {
	start := int64(rand.NewPCG(c.seed, uint64(offset/mib)).Uint64()%windows) + offset%mib
	return noise()[start : start+length]
}

// replacement returns what the page at offset is overwritten with.
func (c content) replacement(offset int64) []byte { return content{seed: ^c.seed}.at(offset, page) }

// check compares bytes that start at a page and lie within one MiB.
func (c content) check(name string, offset int64, data []byte) error {
	for part := range slices.Chunk(data, page) {
		want := c.at(offset, int64(len(part)))
		if c.rewritten[offset] {
			want = c.replacement(offset)
		}
		if !bytes.Equal(part, want) {
			return fmt.Errorf("%s has wrong bytes in the 4 KiB at offset %d", name, offset)
		}
		offset += page
	}
	return nil
}

func (c content) writeTo(ctx context.Context, f File) error {
	for offset := int64(0); offset < c.size && ctx.Err() == nil; offset += mib {
		if _, err := f.Write(c.at(offset, min(mib, c.size-offset))); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// readFrom reads a file to its end through a buffer of one MiB, and checks it.
func (c content) readFrom(ctx context.Context, f File, name string, buffer []byte) error {
	for offset := int64(0); ctx.Err() == nil; offset += mib {
		n, err := io.ReadFull(f, buffer)
		if err != nil && err != io.EOF && err != io.ErrUnexpectedEOF {
			return err
		}
		if int64(n) != min(mib, c.size-offset) {
			return fmt.Errorf("%s does not end after the %d bytes that were written", name, c.size)
		}
		if err := c.check(name, offset, buffer[:n]); err != nil || n < mib {
			return err
		}
	}
	return ctx.Err()
}

// alignedBuffer suits O_DIRECT.
func alignedBuffer(size int) []byte {
	data := make([]byte, size+os.Getpagesize())
	skip := int(-uintptr(unsafe.Pointer(&data[0])) % uintptr(os.Getpagesize()))
	return data[skip : skip+size]
}
