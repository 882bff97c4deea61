package probe

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Noise returns the same incompressible bytes for the same seed.
func Noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// Open opens a file until the test ends.
func Open(t testing.TB, path string, flags int) *os.File {
	t.Helper()
	file, err := os.OpenFile(path, flags, 0o644)
	require.NoError(t, err)
	t.Cleanup(func() { file.Close() })
	return file
}

// Fd is the descriptor of a file, as package unix wants it.
func Fd(file *os.File) int { return int(file.Fd()) }

// Put creates or replaces the bytes of a file.
func Put[Bytes string | []byte](t testing.TB, path string, data Bytes) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(data), 0o644))
}

// Get returns the bytes of a file.
func Get(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

// WriteAt is one pwrite.
func WriteAt[Bytes string | []byte](t testing.TB, file *os.File, data Bytes, offset int) {
	t.Helper()
	n, err := unix.Pwrite(Fd(file), []byte(data), int64(offset))
	require.NoError(t, err)
	require.Equal(t, len(data), n)
}

// ReadAt is one pread.
func ReadAt(t testing.TB, file *os.File, size, offset int) []byte {
	t.Helper()
	data := make([]byte, size)
	n, err := unix.Pread(Fd(file), data, int64(offset))
	require.NoError(t, err)
	return data[:n]
}

// Map maps the start of a file, shared, until the test ends.
func Map(t testing.TB, file *os.File, size, protection int) []byte {
	t.Helper()
	memory, err := unix.Mmap(Fd(file), 0, size, protection, unix.MAP_SHARED)
	require.NoError(t, err)
	t.Cleanup(func() { _ = unix.Munmap(memory) }) // The test may have done so.
	return memory
}

// Stat is lstat.
func Stat(t testing.TB, path string) (stat unix.Stat_t) {
	t.Helper()
	require.NoError(t, unix.Lstat(path, &stat), path)
	return stat
}

// Fstat is fstat.
func Fstat(t testing.TB, file *os.File) (stat unix.Stat_t) {
	t.Helper()
	require.NoError(t, unix.Fstat(Fd(file), &stat))
	return stat
}

// SameBytes fails with the first difference, not with both contents.
func SameBytes(t testing.TB, want, got []byte) {
	t.Helper()
	require.Equal(t, len(want), len(got), "length")
	if !bytes.Equal(want, got) {
		at := 0
		for want[at] == got[at] {
			at++
		}
		t.Fatalf("byte %d is %#x, not %#x", at, got[at], want[at])
	}
}

// Entry is a directory entry as the kernel returns it.
type Entry struct {
	Name string
	Type uint8
	Ino  uint64
	// Next is the offset of the entry after this one.
	Next int64
}

// Getdents reads as many entries as fit in size bytes.
func Getdents(fd, size int) (entries []Entry, err error) {
	const nextAt, lengthAt, typeAt, nameAt = 8, 16, 18, 19
	buf := make([]byte, size)
	n, err := unix.Getdents(fd, buf)
	for buf = buf[:max(n, 0)]; len(buf) > 0; buf = buf[binary.NativeEndian.Uint16(buf[lengthAt:]):] {
		entries = append(entries, Entry{
			Name: unix.ByteSliceToString(buf[nameAt:]), Type: buf[typeAt],
			Ino: binary.NativeEndian.Uint64(buf), Next: int64(binary.NativeEndian.Uint64(buf[nextAt:])),
		})
	}
	return entries, err
}

// ListFrom reads an open directory from an offset to its end.
func ListFrom(fd int, offset int64) (all []Entry, err error) {
	if _, err := unix.Seek(fd, offset, unix.SEEK_SET); err != nil {
		return nil, err
	}
	for {
		entries, err := Getdents(fd, 32<<10)
		if all = append(all, entries...); len(entries) == 0 {
			return all, err
		}
	}
}

// Names lists a directory, in order of name.
func Names(t testing.TB, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

const xattrRoom = 64 << 10

// Xattr returns an extended attribute.
func Xattr(path, name string) (string, error) {
	value := make([]byte, xattrRoom)
	n, err := unix.Lgetxattr(path, name, value)
	return string(value[:max(n, 0)]), err
}

// XattrNames lists the extended attributes, in order of name.
func XattrNames(path string) ([]string, error) {
	list := make([]byte, xattrRoom)
	n, err := unix.Llistxattr(path, list)
	return slices.Sorted(strings.FieldsFuncSeq(string(list[:max(n, 0)]), func(r rune) bool { return r == 0 })), err
}
