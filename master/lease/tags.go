package lease

import (
	"maps"
	"slices"

	"github.com/dfs/dfs/internal/posix"
)

// tagIndex has the held inodes of snapshots, by tag.
type tagIndex map[uint64]map[uint64]struct{}

func (x tagIndex) add(ino uint64) {
	if tag := posix.Tag(ino); tag != 0 {
		if x[tag] == nil {
			x[tag] = map[uint64]struct{}{}
		}
		x[tag][ino] = struct{}{}
	}
}

func (x tagIndex) remove(ino uint64) {
	if tag := posix.Tag(ino); tag != 0 {
		if delete(x[tag], ino); len(x[tag]) == 0 {
			delete(x, tag)
		}
	}
}

// Tagged lists the held inodes that have a tag other than zero.
func (t *Table) Tagged(tag uint64) []uint64 { return slices.Collect(maps.Keys(t.tagged[tag])) }
