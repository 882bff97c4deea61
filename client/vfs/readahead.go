package vfs

import (
	"cmp"
	"container/list"
	"context"
	"slices"

	"github.com/dfs/dfs/client/blockio"
	"github.com/dfs/dfs/internal/extent"
	"github.com/dfs/dfs/internal/posix"
	"github.com/dfs/dfs/proto/pb"
)

const (
	segmentSize = 1 << 20
	maxWindow   = 8 << 20
	// A kernel that reads this much at once needs no help.
	largeRead = 512 << 10

	// Files up to smallFile are fetched together, in batches of these bounds.
	smallFile    = 256 << 10
	siblingFiles = 128
	siblingBytes = 2 << 20

	keptWrites = 8
	keptBytes  = 32 << 10
)

// segment is a range of a file that was read ahead. It is dropped once it has
// been read, when the file changes, or when its memory is needed.
type segment struct {
	n      *inode
	offset uint64
	data   []byte
	fetch  *fetch
	unread int
	// users counts the fetch and the reads that use data.
	users int
	// place is nil once the segment is dropped.
	place *list.Element
}

func (s *segment) end() uint64 { return s.offset + uint64(len(s.data)) }

// fetch is one request for the bytes of some segments.
type fetch struct {
	plan
	segments []*segment
	done     chan struct{}
	err      error
}

type segmentCopy struct {
	from   *segment
	to     []byte
	offset uint64
}

// readStream follows the reads of one open file.
type readStream struct {
	// next is where a sequential reader goes on, run how far it has come, and
	// fetched where the read-ahead ends.
	next, run, fetched uint64
}

// readAhead notes a read, and keeps a window ahead of a sequential reader that
// grows with the distance it has come.
func (f *File) readAhead(offset, length uint64, mode ReadMode) {
	s, n := &f.stream, f.n
	tolerance, threshold := uint64(0), 2*length
	if mode == Paged { // whose requests overtake each other
		tolerance, threshold = 4*length, 2*segmentSize
	}
	if offset+tolerance < s.next || offset > s.next+tolerance {
		*s = readStream{}
	}
	s.next, s.run = max(s.next, offset+length), s.run+length
	if s.run < threshold || mode == Paged && length >= largeRead {
		return
	}
	if s.fetched < s.next || len(n.ahead) == 0 {
		s.fetched = s.next
	}
	window := min(max(2*s.run, 64<<10), maxWindow)
	for s.fetched < min(s.next+window, n.stored.Size) {
		size := min(window, segmentSize, n.stored.Size-s.fetched)
		ft := new(fetch)
		if !f.v.addSegment(ft, n, s.fetched, size) {
			return
		}
		f.v.start(ft)
		s.fetched += size
	}
}

// readSiblings notes the first read of a listed file. If a program seems to be
// reading the whole directory, it fetches the next small files in one request.
func (v *FS) readSiblings(n *inode, fetched bool) {
	parent := v.inodes[n.listedIn]
	if n.listedIn = 0; parent == nil || parent.dir == nil {
		return
	}
	d := parent.dir
	if d.reads++; fetched || d.reads < 2 {
		return
	}
	ft := new(fetch)
	files, bytes := min(16*d.reads, siblingFiles), uint64(0)
	d.listing.Ascend(n.cookie+1, func(_ uint64, e *Entry) bool {
		next := v.inodes[e.Ino]
		if next != nil && next.listedIn != 0 && next.level >= pb.Level_READ && next.dirty == nil &&
			posix.IsRegular(next.stored) && next.stored.Size <= smallFile && v.hasToken(next) &&
			v.addSegment(ft, next, 0, next.stored.Size) {
			bytes += next.stored.Size
		}
		files--
		return files > 0 && bytes < siblingBytes
	})
	v.start(ft)
}

// addSegment plans a segment, if its extents are known and it is not there yet.
func (v *FS) addSegment(ft *fetch, n *inode, offset, size uint64) bool {
	end := offset + size
	if size == 0 || n.storedExtents(offset, end, func(extent.Extent) {}) < end ||
		slices.ContainsFunc(n.ahead, func(s *segment) bool { return s.offset < end && offset < s.end() }) ||
		!v.roomToReadAhead(int(size)) {
		return false
	}
	s := v.newSegment(ft, n, offset, int(size))
	s.users++
	ft.segments = append(ft.segments, s)
	ft.add(n, s.data, offset)
	return true
}

func (v *FS) newSegment(ft *fetch, n *inode, offset uint64, size int) *segment {
	s := &segment{n: n, offset: offset, data: v.memory.get(size), fetch: ft, unread: size}
	v.memory.ahead += cap(s.data)
	s.place = v.segments.PushBack(s)
	n.ahead = append(n.ahead, s)
	slices.SortFunc(n.ahead, func(a, b *segment) int { return cmp.Compare(a.offset, b.offset) })
	return s
}

// keepWritten keeps a few small, committed writes to a file that is also being read.
// The kernel drops all pages of a file that was written, and a database reads its
// header again right after each commit.
func (v *FS) keepWritten(n *inode, offset uint64, data []byte) {
	if n.open != nil && n.open.read && len(data) <= keptBytes && len(n.ahead) < keptWrites && v.roomToReadAhead(len(data)) {
		copy(v.newSegment(nil, n, offset, len(data)).data, data)
	}
}

func (v *FS) start(ft *fetch) {
	if len(ft.segments) == 0 {
		return
	}
	ft.done = make(chan struct{})
	v.spawn(func() {
		var err error
		v.unlocked(func() { err = v.blocks.Read(v.ctx, ft.ranges) })
		ft.err = err
		close(ft.done)
		for _, s := range ft.segments {
			if err != nil {
				v.dropSegment(s)
			}
			v.unuseSegment(s)
		}
		ft.segments, ft.ranges = nil, nil
	})
}

// copySegment waits for a segment and copies from it, if that is still wanted.
func (v *FS) copySegment(ctx context.Context, c segmentCopy, wanted bool) error {
	s := c.from
	defer v.unuseSegment(s)
	if !wanted {
		return nil
	}
	if s.fetch != nil {
		if err := v.await(ctx, s.fetch.done); err != nil {
			return err
		}
		if s.fetch.err != nil {
			return blockio.ErrGone // the fault may be in bytes that this read does not need
		}
	}
	v.unlocked(func() { copy(c.to, s.data[c.offset-s.offset:]) })
	if s.unread -= len(c.to); s.unread <= 0 {
		v.dropSegment(s)
	}
	return nil
}

func (v *FS) unuseSegment(s *segment) {
	if s.users--; s.users == 0 && s.place == nil {
		v.memory.ahead -= cap(s.data)
		v.memory.put(s.data)
	}
}

func (v *FS) dropSegment(s *segment) {
	if s.place == nil {
		return
	}
	v.segments.Remove(s.place)
	s.place = nil
	s.n.ahead = slices.DeleteFunc(s.n.ahead, func(other *segment) bool { return other == s })
	s.users++
	v.unuseSegment(s)
}

func (v *FS) dropAhead(n *inode) {
	for len(n.ahead) > 0 {
		v.dropSegment(n.ahead[0])
	}
}

// dropOldestSegment reports whether that freed memory.
func (v *FS) dropOldestSegment() bool {
	oldest := v.segments.Front()
	if oldest == nil {
		return false
	}
	s, _ := oldest.Value.(*segment)
	v.dropSegment(s)
	return s.users == 0
}
