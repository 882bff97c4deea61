package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/sirupsen/logrus"

	"github.com/dfs/dfs/master/replica/writeset"
	"github.com/dfs/dfs/proto/pb"
)

// A dump is a copy of a store at one checkpoint, for a snapshot or a backup.
//
//	dump:  magic(8) version(4) frame(checkpoint) frame(write set)... frame(nothing)
//	frame: length(4) crc(4) payload
//
// Numbers are little-endian. Each CRC32C continues the one before it, over
// length and payload, so a frame cannot be lost or moved unnoticed.
const (
	dumpMagic   = "dfs-meta"
	dumpVersion = 1

	frameSize    = 256 << 10
	maxFrameSize = frameSize + 2*writeset.MaxValueSize
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errDumpDamaged = errors.New("the copy of the metadata is damaged: a checksum does not match")
)

// Dump writes a copy of the store as it is at the call. Writes go on meanwhile.
func (s *Store) Dump(w io.Writer) error {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.users.Done()
	checkpoint, it, err := s.freeze()
	if err != nil {
		return err
	}
	defer it.close()

	out := frameWriter{w: w}
	_, out.err = w.Write(le.AppendUint32([]byte(dumpMagic), dumpVersion))
	out.write(checkpoint)
	set := writeset.New(0, frameSize)
	err = iterate(it.Iterator, nil, func(key, value []byte) bool {
		if set = set.Add(key, value); len(set) >= frameSize {
			out.write(set)
			set = writeset.New(0, frameSize)
		}
		return out.err == nil
	})
	if err == nil && out.err == nil {
		// A rotten block ends an iteration in silence.
		err = s.Verify()
	}
	if err != nil {
		return err
	}
	out.write(set)
	out.write(nil)
	return out.err
}

// freeze returns the checkpoint with a view at its version.
func (s *Store) freeze() ([]byte, view, error) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	item, err := s.newest.Get(checkpointKey)
	if err != nil {
		return nil, view{}, err
	}
	checkpoint, err := item.ValueCopy(nil)
	if err != nil {
		return nil, view{}, err
	}
	return checkpoint, s.newView(), nil
}

// frameWriter stops at its first error.
type frameWriter struct {
	w   io.Writer
	crc uint32
	err error
}

func chain(crc uint32, length, payload []byte) uint32 {
	return crc32.Update(crc32.Update(crc, castagnoli, length), castagnoli, payload)
}

func (f *frameWriter) write(payload []byte) {
	if f.err != nil {
		return
	}
	frame := le.AppendUint32(make([]byte, 0, 8+len(payload)), uint32(len(payload)))
	f.crc = chain(f.crc, frame, payload)
	_, f.err = f.w.Write(append(le.AppendUint32(frame, f.crc), payload...))
}

// A DumpReader has read a dump as far as its checkpoint.
type DumpReader struct {
	// Checkpoint may be changed before Load.
	Checkpoint *pb.RaftCheckpoint
	// Extra, if set, has new keys for Load to add.
	Extra writeset.Set

	r   io.Reader
	crc uint32
}

// ReadDump starts to read what Dump wrote.
func ReadDump(r io.Reader) (*DumpReader, error) {
	d := &DumpReader{r: r}
	header, err := d.read(len(dumpMagic) + 4)
	if err != nil {
		return nil, err
	}
	if string(header[:len(dumpMagic)]) != dumpMagic {
		return nil, errors.New("this is not a copy of dfs metadata")
	}
	if v := le.Uint32(header[len(dumpMagic):]); v != dumpVersion {
		return nil, fmt.Errorf("the copy of the metadata has format version %d, and this program reads version %d", v, dumpVersion)
	}
	checkpoint, err := d.frame()
	if err != nil {
		return nil, err
	}
	if d.Checkpoint, err = parseCheckpoint(checkpoint); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *DumpReader) read(n int) ([]byte, error) {
	b := make([]byte, n)
	_, err := io.ReadFull(d.r, b)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the copy of the metadata is cut short")
	}
	return b, err
}

func (d *DumpReader) frame() ([]byte, error) {
	header, err := d.read(8)
	if err != nil {
		return nil, err
	}
	if le.Uint32(header) > maxFrameSize {
		return nil, errDumpDamaged
	}
	payload, err := d.read(int(le.Uint32(header)))
	if err != nil {
		return nil, err
	}
	if d.crc = chain(d.crc, header[:4], payload); d.crc != le.Uint32(header[4:]) {
		return nil, errDumpDamaged
	}
	return payload, nil
}

// Load reads the rest into a new store, in place of anything in the directory.
// If it fails, it leaves nothing.
func (d *DumpReader) Load(dir string, log logrus.FieldLogger) (*Store, error) {
	return create(dir, d.Checkpoint, log, func(s *Store) error {
		batch := s.db.NewWriteBatchAt(d.Checkpoint.Index)
		defer batch.Cancel()
		batch.SetMaxPendingTxns(2)
		if d.Extra != nil {
			if err := d.Extra.Each(batch.Set); err != nil {
				return err
			}
		}
		for {
			set, err := d.frame()
			if err != nil {
				return err
			}
			if len(set) == 0 {
				return batch.Flush()
			}
			if err := writeset.Set(set).Each(batch.Set); err != nil {
				return err
			}
		}
	})
}
