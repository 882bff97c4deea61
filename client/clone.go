package client

import (
	"cmp"
	"errors"

	"github.com/dfs/dfs/internal/extent"
	"github.com/dfs/dfs/internal/posix"
)

var errOtherClient = errors.New("the files were opened by different clients")

// CloneFrom replaces the start of the file with the contents of another, holes
// included, and returns their length. No bytes are copied: the two share their blocks
// until one is changed.
func (f *File) CloneFrom(source *File) (length int64, err error) {
	if err = cmp.Or(f.check(posix.Write, 0), source.check(posix.Read, 0)); f.client != source.client {
		err = errOtherClient
	}
	for count := uint64(1); err == nil && count > 0; length += int64(count) {
		count, err = f.file.CloneFrom(f.ctx, source.file, uint64(length), uint64(length), posix.MaxFileSize-uint64(length))
	}
	return length, f.fail("clone", err)
}

// Range is a part of a file.
type Range struct{ Offset, Length int64 }

// DataRanges lists the parts of the file that are not holes, in order.
func (f *File) DataRanges() (list []Range, err error) {
	err = f.file.Extents(f.ctx, 0, func(e extent.Extent) bool {
		switch last := len(list) - 1; {
		case e.Block == 0:
		case last >= 0 && list[last].Offset+list[last].Length == int64(e.Offset):
			list[last].Length += int64(e.Length)
		default:
			list = append(list, Range{int64(e.Offset), int64(e.Length)})
		}
		return true
	})
	return list, f.fail("seek", err)
}
