// Package wal keeps a Raft log on disk, in checksummed segment files.
//
// Segments are written in full before they are used, and used again once they
// are trimmed, so a sync writes only data. Append does not wait for a Sync.
package wal

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/dfs/dfs/internal/quick"
)

// ErrDamaged means that synced records are unreadable or gone.
var ErrDamaged = errors.New("the log is damaged")

// State is what a member must remember besides its entries.
type State struct {
	Cluster, Member    uint64
	Term, Vote, Commit uint64
	// Base is the index of the snapshot that the log continues. Changing it
	// drops all earlier entries.
	Base uint64
}

// Contents is what a log held when it was opened.
type Contents struct {
	State
	Entries []*raftpb.Entry // consecutive
}

// Options say how a log uses its disk.
type Options struct {
	SegmentSize int
	// MakeRoom, if set, is called before the log takes more space.
	MakeRoom func()
}

// fewRecords is about what one fsync of a client leaves to sync, in bytes.
const fewRecords = 2 << 10

// Log allows Append, Sync and one Trim at the same time. After a failed write or
// sync every later one fails, since the kernel may have dropped the pages.
type Log struct {
	dir    directory
	dirMu  sync.Mutex // guards the spare file
	syncMu sync.Mutex // one sync at a time
	disk   quick.Disk

	mu       sync.Mutex
	segments []*segment // oldest first; the last is being written
	next     chan prepared
	written  position
	synced   position
	state    State
	buf      []byte
	err      error
}

type prepared struct {
	segment *segment
	err     error
}

// maxKeptBuffer stops one large record from pinning its memory.
const maxKeptBuffer = 1 << 20

// Open reads or creates the log in a directory, and drops a torn tail. All that
// it returns is on disk. A new log has the zero State.
func Open(path string, options Options) (*Log, Contents, error) {
	dir, err := openDirectory(path, options)
	if err != nil {
		return nil, Contents{}, err
	}
	l := &Log{dir: dir, next: make(chan prepared, 1)}
	contents, err := l.recover()
	if err != nil {
		return nil, Contents{}, errors.Join(fmt.Errorf("%s: %w", path, err), l.closeFiles())
	}
	l.prepare(l.written.sequence() + 1)
	// Trim counts on the newest synced segment holding a record.
	if err := errors.Join(l.Append(contents.State, nil), l.Sync()); err != nil {
		return nil, Contents{}, errors.Join(err, l.release())
	}
	return l, contents, nil
}

func (l *Log) recover() (Contents, error) {
	images, err := l.load()
	if err != nil {
		return Contents{}, err
	}
	contents, end, err := replay(images)
	if err != nil {
		return Contents{}, err
	}
	// Records beyond a torn one must not come back to life behind new ones.
	for l.active().sequence > end.sequence() {
		beyond := l.active()
		l.segments = l.segments[:len(l.segments)-1]
		if err := l.dir.retire(beyond); err != nil {
			return Contents{}, err
		}
	}
	if err := zero(l.active().file, end.offset(), usedLength(images[len(l.segments)-1].data)); err != nil {
		return Contents{}, err
	}
	for _, s := range l.segments {
		if err := quick.Sync(s.file); err != nil {
			return Contents{}, err
		}
	}
	l.written, l.synced = end, end
	return contents, nil
}

func usedLength(data []byte) int {
	n := len(data)
	for n > 0 && data[n-1] == 0 {
		n--
	}
	return n
}

// load opens and reads every segment. A new log gets its first.
func (l *Log) load() ([]image, error) {
	sequences, err := l.dir.sequences()
	if err != nil {
		return nil, err
	}
	if len(sequences) == 0 {
		s, err := l.dir.create(1)
		if err != nil {
			return nil, err
		}
		l.segments = append(l.segments, s)
		return []image{{s, segmentHeader(s.sequence, s.salt)}}, nil
	}
	var images []image
	for _, sequence := range sequences {
		s, err := l.dir.open(sequence, 0)
		if err != nil {
			return nil, err
		}
		l.segments = append(l.segments, s)
		data, err := os.ReadFile(s.file.Name())
		if err != nil {
			return nil, err
		}
		images = append(images, image{s, data})
	}
	return images, nil
}

func (l *Log) active() *segment { return l.segments[len(l.segments)-1] }

// prepare makes the next segment in the background.
func (l *Log) prepare(sequence uint32) {
	go func() {
		l.dirMu.Lock()
		defer l.dirMu.Unlock()
		s, err := l.dir.create(sequence)
		l.next <- prepared{s, err}
	}()
}

// Append writes the state and the entries as one record, which survives whole
// or not at all. An entry replaces those at and after its index.
func (l *Log) Append(state State, entries []*raftpb.Entry) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return l.err
	}
	record := append(l.buf[:0], make([]byte, recordHeaderSize)...)
	record = appendPayload(record, state, entries)
	if cap(record) <= maxKeptBuffer {
		l.buf = record
	}
	offset := l.written.offset()
	if offset > segmentHeaderSize && offset+len(record)+recordHeaderSize > l.dir.SegmentSize {
		if l.err = l.rotate(); l.err != nil {
			return l.err
		}
	}
	l.state = state
	l.active().note(entries)
	l.err = l.write(record)
	return l.err
}

func (l *Log) write(record []byte) error {
	s, offset := l.active(), l.written.offset()
	sealRecord(record, s.salt, offset, l.synced)
	n, err := quick.WriteAt(s.file, record, int64(offset))
	l.written += position(n)
	return err
}

func (l *Log) rotate() error {
	next := <-l.next
	if next.err != nil {
		l.next <- next // for release
		return next.err
	}
	err := l.write(make([]byte, recordHeaderSize))
	l.segments = append(l.segments, next.segment)
	l.written = at(next.segment.sequence, segmentHeaderSize)
	l.prepare(next.segment.sequence + 1)
	return err
}

// Sync puts on disk all that was appended before the call.
func (l *Log) Sync() error {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.mu.Lock()
	target, err := l.written, l.err
	sync := quick.Sync
	if target-l.synced <= fewRecords {
		sync = l.disk.Sync
	}
	var dirty []*segment
	if target > l.synced {
		dirty = slices.Clone(l.segments[l.countSynced():])
	}
	l.mu.Unlock()

	for _, s := range dirty {
		if err == nil {
			err = sync(s.file)
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.err = err
		return err
	}
	l.synced = target
	return nil
}

// countSynced counts the segments before the one with the newest synced record.
func (l *Log) countSynced() int { return int(l.synced.sequence() - l.segments[0].sequence) }

// Trim drops the oldest segments that hold no entry above applied, apart from
// the last keep full ones. It returns the highest index dropped, or zero.
func (l *Log) Trim(applied uint64, keep int) (highest uint64, err error) {
	l.mu.Lock()
	n := 0
	for n < l.countSynced()-keep && l.segments[n].highest <= applied {
		highest = max(highest, l.segments[n].highest)
		n++
	}
	dropped := l.segments[:n]
	l.segments = l.segments[n:]
	l.mu.Unlock()

	l.dirMu.Lock()
	defer l.dirMu.Unlock()
	for _, s := range dropped {
		if err == nil {
			err = l.dir.retire(s)
		} else {
			_ = s.file.Close() // dropping it too would leave a gap
		}
	}
	return highest, err
}

// Close syncs the log, and records that it did, so that damage to even the last
// entry is not taken for a torn tail.
func (l *Log) Close() error {
	err := l.Sync()
	if err == nil {
		err = errors.Join(l.Append(l.state, nil), l.Sync())
	}
	return errors.Join(err, l.release())
}

func (l *Log) release() error {
	l.err = os.ErrClosed
	if next := <-l.next; next.err == nil {
		l.segments = append(l.segments, next.segment)
	}
	return l.closeFiles()
}

func (l *Log) closeFiles() error {
	err := l.dir.file.Close()
	for _, s := range l.segments {
		err = errors.Join(err, s.file.Close())
	}
	return err
}
