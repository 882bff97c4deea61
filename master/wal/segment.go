package wal

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"

	"go.etcd.io/raft/v3/raftpb"
)

const (
	segmentPattern = "%08x.log"
	// spareName is the file that becomes the next segment to be made.
	spareName = "spare"
)

func segmentName(sequence uint32) string { return fmt.Sprintf(segmentPattern, sequence) }

type segment struct {
	sequence uint32
	salt     uint64
	file     *os.File
	highest  uint64 // of the indexes written to it
}

func (s *segment) note(entries []*raftpb.Entry) {
	if len(entries) > 0 {
		s.highest = max(s.highest, entries[len(entries)-1].GetIndex())
	}
}

// zero writes real zeros, so that later syncs need not touch the file's
// metadata. Small writes keep the page cache's folios small, which makes each
// record cheaper to write.
func zero(f *os.File, from, to int) error {
	zeros := make([]byte, 32<<10)
	for from < to {
		n, err := f.WriteAt(zeros[:min(len(zeros), to-from)], int64(from))
		if err != nil {
			return err
		}
		from += n
	}
	return nil
}

// A directory holds the segments of one log. Each change to it is synced, so
// that a power cut leaves no gap between them.
type directory struct {
	file *os.File
	Options
}

func openDirectory(path string, options Options) (directory, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return directory{}, err
	}
	parent, err := os.Open(filepath.Dir(path))
	if err != nil {
		return directory{}, err
	}
	if err := errors.Join(parent.Sync(), parent.Close()); err != nil {
		return directory{}, err
	}
	f, err := os.Open(path)
	return directory{f, options}, err
}

func (d directory) path(name string) string { return filepath.Join(d.file.Name(), name) }

// sequences lists the segments, oldest first.
func (d directory) sequences() ([]uint32, error) {
	files, err := os.ReadDir(d.file.Name())
	var found []uint32
	for _, f := range files {
		var n uint32
		if _, err := fmt.Sscanf(f.Name(), segmentPattern, &n); err == nil && f.Name() == segmentName(n) {
			found = append(found, n)
		}
	}
	return found, err
}

func (d directory) open(sequence uint32, salt uint64) (*segment, error) {
	f, err := os.OpenFile(d.path(segmentName(sequence)), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	return &segment{sequence: sequence, salt: salt, file: f}, nil
}

// create makes a segment out of the spare file, or else out of zeros.
func (d directory) create(sequence uint32) (*segment, error) {
	if d.MakeRoom != nil {
		d.MakeRoom()
	}
	f, err := os.OpenFile(d.path(spareName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	salt := rand.Uint64() | 1 // zeros never look like a record
	if err := errors.Join(d.format(f, segmentHeader(sequence, salt)), f.Close()); err != nil {
		return nil, err
	}
	if err := d.rename(spareName, segmentName(sequence)); err != nil {
		return nil, err
	}
	return d.open(sequence, salt)
}

func (d directory) format(f *os.File, header []byte) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if err := zero(f, int(info.Size()), d.SegmentSize); err != nil {
		return err
	}
	if _, err := f.WriteAt(header, 0); err != nil {
		return err
	}
	return f.Sync()
}

// retire makes a segment the spare file, in place of any other.
func (d directory) retire(s *segment) error {
	return errors.Join(s.file.Close(), d.rename(segmentName(s.sequence), spareName))
}

func (d directory) rename(from, to string) error {
	if err := os.Rename(d.path(from), d.path(to)); err != nil {
		return err
	}
	return d.file.Sync()
}
