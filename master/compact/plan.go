package compact

import (
	"cmp"
	"slices"

	"github.com/dfs/dfs/internal/extent"
	"github.com/dfs/dfs/master/namespace"
	"github.com/dfs/dfs/proto/pb"
)

const (
	// A run of minRun extents under smallExtent, with no hole between them, is fragmented.
	smallExtent = 256 << 10
	minRun      = 16
)

// use is an extent of a file.
type use struct {
	ino uint64
	contents
	extent.Extent
}

// contents names the bytes of a file for good, also once a snapshot's shadow has them.
type contents struct{ file, version uint64 }

func contentsOf(n *pb.Inode) contents {
	return contents{cmp.Or(n.GetOrigin(), n.GetIno()), n.GetDataVersion()}
}

// layout is a new block that holds the bytes of some uses.
type layout struct {
	parts  []*pb.Part
	length uint64
	// shared says that some uses overlap.
	shared bool
	// moves lack the id of the new block, and the size of its header.
	moves   []namespace.Move
	origins []*pb.Origin
}

// lay puts bytes in the order of the files, so that their extents merge. Bytes
// with several uses are taken once.
func lay(uses []use) (l layout) {
	slices.SortFunc(uses, func(a, b use) int { return cmp.Or(cmp.Compare(a.ino, b.ino), cmp.Compare(a.Offset, b.Offset)) })
	spans, placed := cover(uses), map[*pb.Part]uint64{}
	for i, u := range uses {
		span := spans[i]
		at, seen := placed[span]
		if l.shared = l.shared || seen; !seen {
			at, placed[span] = l.length, l.length
			l.add(span)
		}
		at += u.BlockOffset - span.Offset
		l.moves = append(l.moves, namespace.Move{Ino: u.ino, From: u.Extent, Offset: at})
		l.origins = append(l.origins, &pb.Origin{Ino: u.file, DataVersion: u.version, From: u.Proto(), Offset: at})
	}
	return l
}

func (l *layout) add(span *pb.Part) {
	l.length += span.Length
	if len(l.parts) > 0 {
		if last := l.parts[len(l.parts)-1]; last.Block == span.Block && last.Offset+last.Length == span.Offset {
			last.Length += span.Length
			return
		}
	}
	l.parts = append(l.parts, &pb.Part{Block: span.Block, Offset: span.Offset, Length: span.Length})
}

// cover returns for each use the range that holds it and all that overlap it.
func cover(uses []use) []*pb.Part {
	order := make([]int, len(uses))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(uses[a].Block, uses[b].Block), cmp.Compare(uses[a].BlockOffset, uses[b].BlockOffset))
	})
	spans := make([]*pb.Part, len(uses))
	var span *pb.Part
	for _, i := range order {
		u := uses[i]
		if span == nil || span.Block != u.Block || span.Offset+span.Length <= u.BlockOffset {
			span = &pb.Part{Block: u.Block, Offset: u.BlockOffset}
		}
		span.Length = max(span.Length, u.BlockEnd()-span.Offset)
		spans[i] = span
	}
	return spans
}

// fragments marks the extents that belong to fragmented runs. A rewritten run is
// one extent, so it is not chosen again.
func fragments(list []extent.Extent, eligible func(extent.Extent) bool) []bool {
	marked := make([]bool, len(list))
	for start := 0; start < len(list); {
		end := start
		for ; end < len(list); end++ {
			if e := list[end]; e.Length >= smallExtent || !eligible(e) || end > start && list[end-1].End() != e.Offset {
				break
			}
		}
		for i := start; i < end; i++ {
			marked[i] = end-start >= minRun
		}
		start = max(end, start+1)
	}
	return marked
}
