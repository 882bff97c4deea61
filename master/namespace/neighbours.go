package namespace

import (
	"slices"

	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/master/kv"
	"github.com/dfs/dfs/proto/pb"
)

// Files that were made together have numbers close together. A scan passes about
// maxGap keys in the time of one search, and starts in the time of minRun.
const (
	maxGap = 8
	minRun = 8
)

// useListed adds the inodes of Entries to Used, in order of number.
func (t *Tx) useListed() {
	inos := make([]uint64, len(t.Entries))
	for i, e := range t.Entries {
		inos[i] = e.Ino
	}
	slices.Sort(inos)
	t.Used = slices.Grow(t.Used, len(inos))
	for inos = slices.Compact(inos); len(inos) > 0; {
		run := 1
		for run < len(inos) && inos[run]-inos[run-1] <= maxGap {
			run++
		}
		t.useRun(inos[:run])
		inos = inos[run:]
	}
}

func (t *Tx) useRun(inos []uint64) {
	if len(inos) < minRun || posix.Frozen(inos[0]) { // a snapshot's inodes are found one by one
		for _, ino := range inos {
			if n, err := t.Peek(ino); err == nil {
				t.Used = append(t.Used, Use{Inode: n})
			}
		}
		return
	}
	t.KV.Scan(kv.Inodes.Key(), kv.Inodes.Key(inos[0]), func(key, value []byte) bool {
		ino := kv.Number(key, 0)
		for ; len(inos) > 0 && inos[0] <= ino; inos = inos[1:] {
			if n := new(pb.Inode); inos[0] == ino && kv.Decode(t.KV, key, value, n) {
				t.Used = append(t.Used, Use{Inode: n})
			}
		}
		return len(inos) > 0
	})
}
