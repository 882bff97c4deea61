package workload

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
)

const (
	sectorSize = 512
	pageSize   = 4096
)

func hash(values ...any) uint64 {
	h := fnv.New64()
	fmt.Fprintln(h, values...)
	return h.Sum64()
}

// content is noise that starts with the number that it was made from.
func content(number, size int) []byte {
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], uint64(number))
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(seed).Read(data) // It never fails.
	copy(data, seed[:8])
	return data
}

// numberOf undoes content, and fails for any other bytes.
func numberOf(data []byte, size int) (int, error) {
	if len(data) != size {
		return 0, fmt.Errorf("found %d bytes, not %d", len(data), size)
	}
	number := int(binary.LittleEndian.Uint64(data))
	if !bytes.Equal(data, content(number, size)) {
		return 0, fmt.Errorf("found wrong bytes, which start like version %d", number)
	}
	return number, nil
}

// withFile opens a file, uses it, syncs it if asked, and closes it.
func withFile(path string, flags int, syncs bool, use func(*os.File) error) error {
	f, err := os.OpenFile(path, flags, 0o644)
	if err != nil {
		return err
	}
	if err = use(f); err == nil && syncs {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

func write(path string, flags int, syncs bool, data []byte) error {
	return withFile(path, os.O_WRONLY|flags, syncs, func(f *os.File) error {
		_, err := f.Write(data)
		return err
	})
}

func create(path string, syncs bool, data []byte) error {
	return write(path, os.O_CREATE|os.O_EXCL, syncs, data)
}

func syncPath(path string) error {
	return withFile(path, os.O_RDONLY, true, func(*os.File) error { return nil })
}

func writePage(f *os.File, page, number int) error {
	_, err := f.WriteAt(content(number, pageSize), int64(page)*pageSize)
	return err
}

func readPage(f *os.File, page int) (number int, err error) {
	data := make([]byte, pageSize)
	if _, err := f.ReadAt(data, int64(page)*pageSize); err != nil {
		return 0, err
	}
	return numberOf(data, pageSize)
}

func putPage(path string, syncs bool, page, number int) error {
	return withFile(path, os.O_WRONLY, syncs, func(f *os.File) error { return writePage(f, page, number) })
}

func getPage(path string, page int) (number int, err error) {
	err = withFile(path, os.O_RDONLY, false, func(f *os.File) (err error) {
		number, err = readPage(f, page)
		return err
	})
	return number, err
}

// createPages makes a synced file whose pages are at version zero.
func createPages(path string, count int) error {
	return create(path, true, bytes.Repeat(content(0, pageSize), count))
}
